print(`slot ${event.trigger} ${event.scheduledAt.rfc3339()}`);
