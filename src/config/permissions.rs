//! The `permissions` section. Nothing that is empty ever widens a right: it grants nothing, or it is an error.

use url::Url;

use super::keys;
use super::reader::{Field, Section, shorten};
use super::tenants::MAX_GRANTED;
use super::yaml::suggest;
use crate::chore::permission::{Permissions, ResourceGrant, UrlGrant, Verb, url_is_under};
use crate::chore::settings::Settings;
use crate::kubernetes::resource::{ResourceName, builtin, is_dns_label};

pub fn read(field: Option<Field<'_>>, settings: &Settings) -> Permissions {
    let mut permissions = Permissions::default();
    let mut room = if settings.tenant.is_some() { MAX_GRANTED } else { usize::MAX };
    for section in field.iter().flat_map(|field| field.sections("permission", keys::GRANTS)) {
        if section.kind() == "url" {
            permissions.urls.extend(url_grants(section, settings).unwrap_or_default());
        } else {
            permissions.resources.extend(resource_grants(section, settings, &mut room).unwrap_or_default());
        }
    }
    permissions
}

fn resource_grants(section: Section<'_>, settings: &Settings, room: &mut usize) -> Option<Vec<ResourceGrant>> {
    let resources: Vec<ResourceName> = section.need("resource")?.each(|item| item.parsed(str::parse));
    let cluster = cluster(section, settings);
    let namespaces = section.get("namespaces").map(|field| namespaces(field, &resources));
    let names = section.get("names").map(|field| restriction(field, |item| item.filled_text().map(String::from)));
    let verbs = restriction(section.need("verbs")?, |item| {
        let word = item.word(keys::VERBS)?;
        Verb::ALL.into_iter().find(|verb| verb.as_str() == word)
    });
    if verbs.is_empty() || [&namespaces, &names].into_iter().flatten().any(Vec::is_empty) {
        return None;
    }
    let granted = [&namespaces, &names].into_iter().flatten().map(Vec::len).product::<usize>() * resources.len();
    let Some(left) = room.checked_sub(granted) else {
        let message = format!("a tenant's chore can have {MAX_GRANTED} combinations of resource, namespace and name");
        return section.need("resource")?.refuse_with_hint(message, "use a glob, or leave `namespaces` out");
    };
    *room = left;
    let grant = |resource| ResourceGrant {
        cluster: cluster.clone(),
        resource,
        verbs: verbs.clone(),
        namespaces: namespaces.clone(),
        names: names.clone(),
    };
    Some(resources.into_iter().map(grant).collect())
}

/// A list that narrows a right. RBAC reads an empty one as "all", so only a param may leave it empty.
fn restriction<'a, T: PartialEq>(field: Field<'a>, read: impl Fn(Field<'a>) -> Option<T>) -> Vec<T> {
    if field.items().is_empty() && field.node.empty_param.is_none() {
        field.refuse_with_hint::<()>(format!("`{}` is an empty list, which allows nothing", field.name), "add an item");
    }
    field.each(read)
}

pub fn namespaces(field: Field<'_>, resources: &[ResourceName]) -> Vec<String> {
    let leave_out = || format!("leave `{}` out", field.name);
    for resource in
        resources.iter().filter(|name| builtin::find_common(name).is_some_and(|builtin| !builtin.namespaced))
    {
        field.refuse_with_hint::<()>(format!("`{resource}` are not in a namespace"), leave_out());
    }
    restriction(field, |item| match item.filled_text()? {
        name if is_dns_label(name) => Some(name.to_owned()),
        name => item.refuse_with_hint(
            format!("`{}` is not the name of a namespace", shorten(name)),
            format!("give each name in full, or {} for all", leave_out()),
        ),
    })
}

/// Empty for the local cluster.
pub fn cluster(section: Section<'_>, settings: &Settings) -> String {
    let name = section.text("cluster");
    let known = name.is_empty() || settings.stand_in || settings.clusters.contains_key(name);
    if let Some(field) = section.get("cluster").filter(|_| !known) {
        if settings.tenant.is_some() {
            return field
                .refuse_with_hint("a tenant's chore has only the local cluster", "remove `cluster`")
                .unwrap_or_default();
        }
        field.refuse_with_hint::<()>(
            format!("the cluster `{}` is not under `clusters` in the daemon's config", shorten(name)),
            suggest(name, settings.clusters.keys().map(String::as_str)),
        );
    }
    name.into()
}

fn url_grants(section: Section<'_>, settings: &Settings) -> Option<Vec<UrlGrant>> {
    let methods = match section.get("methods") {
        Some(field) => restriction(field, |item| item.word(keys::METHODS).map(String::from)),
        None => vec!["GET".into()],
    };
    let grants = section.need("url")?.each(|item| {
        if item.node.empty_param.is_some() {
            return None;
        }
        let url = item.parsed(parse_url_prefix)?;
        if settings.egress.as_ref().is_some_and(|allowed| !allowed.iter().any(|base| url_is_under(&url, base))) {
            return item.refuse_with_hint(
                format!("`{url}` is outside the daemon's `egress` ceiling"),
                format!("narrow it, or add it to `{}` in the daemon's config", settings.key("egress")),
            );
        }
        let credential = section.get("credential").and_then(|field| credential(field, &url, settings));
        Some(UrlGrant { url, methods: methods.clone(), credential })
    });
    (!methods.is_empty()).then_some(grants)
}

fn credential(field: Field<'_>, url: &Url, settings: &Settings) -> Option<String> {
    let name = field.text().filter(|name| !name.is_empty() && !settings.stand_in)?;
    if settings.tenant.is_some() {
        return field.refuse_with_hint(
            "a tenant's chore gets no credential of the daemon's",
            "read a Secret, and set the header",
        );
    }
    if settings.signing_keys.as_ref().is_some_and(|keys| keys.contains_key(name)) {
        return field.refuse(format!("the credential `{name}` is the key of a hook, and is never sent anywhere"));
    }
    let Some(credential) = settings.credentials.get(name) else {
        return field.refuse_with_hint(
            format!("the credential `{}` is not under `credentials` in the daemon's config", shorten(name)),
            suggest(name, settings.credentials.keys().map(String::as_str)),
        );
    };
    if !url_is_under(url, &credential.scope) && !url_is_under(&credential.scope, url) {
        return field.refuse_with_hint(
            format!("the credential `{name}` is for `{}`, so it would never go to `{url}`", credential.scope),
            "change the URL, or the credential's `for` in the daemon's config",
        );
    }
    Some(name.into())
}

/// The messages don't repeat the text, which may hold a password.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("this is not an HTTP URL: write it in full, as in https://hooks.example.com/team/")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL can't hold a user or a password: define a credential in the daemon's config".into());
    }
    Ok(url)
}

/// A URL that stands for all those under it.
pub fn parse_url_prefix(text: &str) -> Result<Url, String> {
    let url = parse_url(text)?;
    if url.query().is_some() || url.fragment().is_some() {
        return Err("only a URL's scheme, host, port and path are matched: drop the part from `?` or `#` on".into());
    }
    if text.contains('*') {
        return Err("a URL can't hold a wildcard: name the host in full, and every path below this one matches".into());
    }
    Ok(url)
}
