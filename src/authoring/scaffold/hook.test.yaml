cases:
  - name: a call is logged with its sender
    steps:
      - event: hook
        headers: {user-agent: example}
        body: {action: opened}
        expect:
          result: {fields: [action]}
          logs: [a call from example]
