cases:
  - name: a Pending Pod is reported once its time is up
    objects:
      - {apiVersion: v1, kind: Pod, metadata: {name: slow}, status: {phase: Pending}}
      - {apiVersion: v1, kind: Pod, metadata: {name: fine}, status: {phase: Running}}
    steps:
      - event: @EVENT@
        expect: {result: []}
      - advance: 11m
        event: @EVENT@
        expect: {result: [slow]}
