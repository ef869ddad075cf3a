// Runs for each object that is added or changed. The last value is the run's result.

let owner = event.object.label(params.label);
if owner == () {
    log::warn(`${event.name} has no ${params.label} label`);
}
#{ owner: owner }
