if event.type == "finalize" {
    print(`finalized ${event.object.metadata.uid}`);
}
