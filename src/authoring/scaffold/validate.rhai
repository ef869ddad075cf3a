// Runs before each new object is stored. It is allowed unless the script calls `deny`.

if event.object.label(params.label) == () {
    deny(`add the label ${params.label}`);
}
