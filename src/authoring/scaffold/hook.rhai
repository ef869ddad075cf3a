// Runs for each call of /hooks/@NAME@ that its sender has signed. The sender doesn't see the result.

let fields = if type_of(event.body) == "map" { event.body.keys() } else { [] };
log::info(`a call from ${event.headers["user-agent"] ?? "an unnamed sender"}`);
#{ fields: fields }
