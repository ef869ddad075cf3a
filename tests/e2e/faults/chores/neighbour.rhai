// A chore with the bug that its params name.
let held = [];
let text = "";
text.pad(50000, "x");
loop {
    switch params.fault {
        "hungry" => held.push(blob(4 << 20)),
        "hung" => http::get(params.url),
        "failing" => throw "as always",
        "flooding" => {
            text += "x";
            state::set("key", text);
        }
    }
}
