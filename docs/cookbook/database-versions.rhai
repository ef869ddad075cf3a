// What v1 can't say waits in this annotation, so that a v1 client loses nothing when it writes an object back.
const SAVED = ["metadata", "annotations", "example.com/v2-storage"];

fn whole_gibibytes(storage) { (quantity(storage.size) / quantity("1Gi")).ceiling().to_int() }

let database = event.object;
if event.toVersion == "v1" {
    let storage = database.spec.remove("storage");
    database.spec.sizeGi = whole_gibibytes(storage);
    if storage != #{ size: `${database.spec.sizeGi}Gi` } { database.set_path(SAVED, to_json(storage)); }
} else {
    let size = database.spec.remove("sizeGi");
    let saved = database.remove_path(SAVED);
    // Anyone can edit an annotation, and one object that fails would fail every list.
    database.spec.storage = ignoring(["Invalid", "Script"], || {
        let storage = parse_json(saved);
        if whole_gibibytes(storage) == size { storage } else { storage + #{ size: `${size}Gi` } }
    }) ?? #{ size: `${size}Gi` };
}
database
