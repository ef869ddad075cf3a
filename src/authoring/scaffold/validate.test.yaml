defaults:
  chore: "@NAME@"
  dryRun: false
@INSTALL@
cases:
  - name: an object with no owner is refused
    steps:
      - event: validate
        object:
          apiVersion: @API_VERSION@
          kind: @KIND@
          metadata: {name: web@NAMESPACE@}
        expect:
          verdict: {allowed: false, message: add the label owner}

  - name: an object with an owner is allowed
    steps:
      - event: validate
        object:
          apiVersion: @API_VERSION@
          kind: @KIND@
          metadata: {name: web@NAMESPACE@, labels: {owner: team-a}}
        expect:
          verdict: {allowed: true}
