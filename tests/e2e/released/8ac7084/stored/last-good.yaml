apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    kubechore.dev/format: '1'
    kubechore.dev/last-good: greet
  name: kubechore-last-good-greet
data:
  greet.rhai: |
    import "words" as words;
    words::hello(params.name)
  greet.yaml: |
    params: {name: world}
  words.rhai: |
    fn hello(name) { `hello, ${name}` }
