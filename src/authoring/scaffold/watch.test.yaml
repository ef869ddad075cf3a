defaults:
  chore: "@NAME@"
@INSTALL@
cases:
  - name: an object with no owner is reported
    steps:
      - event: added
        object:
          apiVersion: @API_VERSION@
          kind: @KIND@
          metadata: {name: web@NAMESPACE@}
        expect:
          logs: [web has no owner label]

  - name: an object with an owner is left alone
    steps:
      - event: added
        object:
          apiVersion: @API_VERSION@
          kind: @KIND@
          metadata: {name: web@NAMESPACE@, labels: {owner: team-a}}
        expect:
          result: {owner: team-a}
          changes: []
