// Change this file and save it. The next Pod, within five seconds, gets the new version.
let greeting = `Hello, ${event.name}`;

kube("pods", event.namespace).patch(event.name, #{ metadata: #{ annotations: #{ greeting: greeting } } });
log::info(greeting);

// The chore may only patch Pods. Try this, and see the guard refuse it:
// kube("pods", event.namespace).delete(event.name);
