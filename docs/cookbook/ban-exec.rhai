if (event.user.groups ?? []).some(|group| group in params.allowedGroups) {
    log::info(`${event.user.username} entered ${event.namespace}/${event.name}`);
} else {
    deny(`only the groups ${params.allowedGroups.join(", ")} may enter a Pod in ${event.namespace}`);
}
