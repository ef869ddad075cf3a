anchors:
  web: &web {kind: Service, metadata: {name: web, labels: {inventory: "true"}}, spec: {ports: [{port: 80}]}}
defaults:
  params: {url: "https://inventory.example.com/services"}
cases:
  - name: a Service stays until the inventory has let it go
    http:
      - {method: DELETE, url: "https://inventory.example.com/*", status: 500, times: 1}
      - {url: "https://inventory.example.com/*"}
    steps:
      - event: added
        object: *web
        expect:
          requests: [{method: PUT, url: "https://inventory.example.com/services/default/web", body: {ports: [80]}}]
      - event: finalize
        object: web
        expect: {status: failed, objects: [*web]}
      - event: finalize
        object: web
        expect: {absent: [*web]}
