// Change this file and save it. The next Pod, within five seconds, gets the new version.
let pods = kube("pods", "playground");

// The watch brings one new Pod. A run from the console brings none, and greets them all.
let names = if event.type == "added" { [event.name] } else { pods.list().map(|pod| pod.metadata.name) };

for name in names {
    let greeting = `Hello, ${name}`;
    pods.patch(name, #{ metadata: #{ annotations: #{ greeting: greeting, greetedAt: now() } } });
    log::info(greeting);

    // The chore may only patch Pods. Try this, and see the guard refuse it:
    // pods.delete(name);
}
