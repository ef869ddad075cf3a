let missing = params.labels.filter(|key| event.object.label(key) in [(), ""]);
if missing.is_empty() { return; }

let message = `missing labels: ${missing.join(", ")}`;
// What was there before the rule can still be updated.
if event.old != () && missing.all(|key| event.old.label(key) in [(), ""]) {
    warn(message);
} else {
    deny(message);
}
