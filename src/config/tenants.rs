//! The config's `tenants`, and what a tenant's chore file may not say.

use super::permissions::parse_url_prefix;
use super::reader::{Field, Section, shorten};
use super::yaml::tree::Node;
use super::{brakes, keys, limits};
use crate::chore::permission::url_is_under;
use crate::chore::settings::{Settings, Tenant, Tenants};
use crate::chore::{Account, ChoreSpec};
use crate::diagnostic::Diagnostic;
use crate::json::json_size;
use crate::kubernetes::quantity::parse_bytes;
use crate::kubernetes::selector::Selector;

/// Each watch is a connection to the API server, and each trigger a task of the daemon's.
const MAX_TRIGGERS: usize = 16;

/// Of a chore file, with its aliases and params filled in.
const MAX_FILE_BYTES: usize = 32 << 10;
/// Resources, times names, times namespaces. The daemon holds each, and asks the API server about it.
pub const MAX_GRANTED: usize = 500;

/// With no value, as when all its keys are commented out, there are no tenants.
pub fn read(field: Field<'_>, settings: &Settings) -> Option<Tenants> {
    let (section, usual) = (Some(field).filter(|field| !field.is_null())?.section(keys::TENANTS)?, Tenants::default());
    let parsed =
        |key, parse: fn(&str) -> Result<String, String>| section.get(key).and_then(|field| field.parsed(parse));
    let egress = |item: Field<'_>| match item.parsed(parse_url_prefix)? {
        url if settings.egress.as_ref().is_none_or(|all| all.iter().any(|base| url_is_under(&url, base))) => Some(url),
        url => item.refuse_with_hint(format!("`{url}` is outside the daemon's own `egress`"), "add it there too"),
    };
    let max_chores = section.get("maxChores").and_then(|field| field.count());
    Some(Tenants {
        namespace_selector: parsed("namespaceSelector", selector).unwrap_or(usual.namespace_selector),
        account_name: parsed("serviceAccount", account_name).unwrap_or(usual.account_name),
        max_chores: max_chores.map_or(usual.max_chores, |count| count as usize),
        max_limits: limits::read_under(section.get("maxLimits"), settings),
        max_budget: section.get("maxBudget").and_then(|field| brakes::budget(field, true)),
        max_cache: section.get("maxCache").and_then(|field| field.parsed(cache_size)).unwrap_or(usual.max_cache),
        egress: section
            .get("egress")
            .filter(|field| !field.is_null())
            .map(|field| field.each(egress))
            .unwrap_or_default(),
    })
}

fn selector(text: &str) -> Result<String, String> {
    if text.trim().is_empty() {
        return Err("an empty selector would make every namespace a tenant: name a label".into());
    }
    text.parse::<Selector>().map(|_| text.trim().into())
}

fn account_name(text: &str) -> Result<String, String> {
    let wrong = || format!("`{}` is not the name of a ServiceAccount: give it without a namespace", shorten(text));
    Account::is_name(text).then(|| text.into()).ok_or_else(wrong)
}

fn cache_size(text: &str) -> Result<u64, String> {
    parse_bytes(text)
        .ok_or_else(|| format!("`maxCache` must be a quantity such as 16Mi, but it is `{}`", shorten(text)))
}

pub fn check_size(file: &str, root: &Node) -> Result<(), Diagnostic> {
    if json_size(&root.to_value()) <= MAX_FILE_BYTES {
        return Ok(());
    }
    let message = format!("a tenant's chore file can come to {} KiB, with its params filled in", MAX_FILE_BYTES >> 10);
    Err(Diagnostic::error(file, message).with_hint("keep large data in a ConfigMap that the script reads"))
}

/// Puts a chore under its tenant's terms, and reports each key that asks for more.
pub fn confine(section: Section<'_>, mut spec: ChoreSpec, tenant: &Tenant) -> ChoreSpec {
    let refuse = |key, message: String| {
        section.get(key).map(|field| field.refuse_with_hint::<()>(message, format!("remove `{key}`")))
    };
    if spec.account.as_ref().is_some_and(|account| *account != tenant.account) {
        refuse("serviceAccount", format!("a tenant's chores always act as {}", tenant.account));
    }
    if !spec.is_isolated {
        refuse("isolation", "a tenant's chores always run in a worker process".into());
    }
    let children: usize = spec.watches().map(|watch| watch.owns.len()).sum();
    if let Some(field) = section.get("triggers").filter(|_| spec.triggers.len() + children > MAX_TRIGGERS) {
        field.refuse::<()>(format!(
            "a tenant's chore can have at most {MAX_TRIGGERS} triggers, counting each under `owns`"
        ));
    }
    if !spec.state_name.contains('.') {
        spec.state_name = format!("{}.{}", tenant.account.namespace, spec.state_name);
    }
    spec.budgets.extend(tenant.daemons_budget);
    ChoreSpec { account: Some(tenant.account.clone()), is_isolated: true, max_cache: Some(tenant.max_cache), ..spec }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::config::{chore_file, parse_settings};

    const CONFIG: &str = "{clusters: {far: {kubeconfig: k}}, maxBudget: {deletes: 50}, serviceAccounts: [ops/one], \
        credentials: {vault: {for: 'https://a.example', bearerFile: f}, key: {signingKeyFile: f}}, \
        tenants: {egress: ['https://a.example/teams'], maxBudget: {writes: 9}}}";

    fn read(chore: &str) -> Result<crate::chore::ChoreSpec, String> {
        let settings = parse_settings("config.yaml", CONFIG, Path::new("")).unwrap();
        let settings = settings.for_tenant(settings.tenants.as_ref().unwrap(), "team");
        chore_file::parse("job", "job.yaml", chore, &Default::default(), &settings).map_err(|all| all[0].to_string())
    }

    #[test]
    fn a_tenants_chore_gets_its_account_a_worker_its_own_store_and_both_ceilings() {
        let spec = read("{stateName: billing, triggers: [{watch: pods}, {watch: nodes}]}").unwrap();
        assert_eq!([spec.name.as_str(), &spec.script, &spec.state_name], ["team.job", "job.rhai", "team.billing"]);
        assert_eq!((spec.account.as_ref().unwrap().to_string(), spec.is_isolated), ("team/kubechore".into(), true));
        assert_eq!(Vec::from_iter(spec.scopes().map(|scope| scope.namespace)), [Some("team".into()), None]);
        assert_eq!(Vec::from_iter(spec.budgets.iter().map(|it| it.most.deletes)), [u64::MAX, 50]);
    }

    #[test]
    fn what_a_tenant_may_not_have_is_refused_with_no_hint_of_what_the_daemon_has() {
        let many = format!("triggers: [{}]", ["{cron: '@daily'}"; 17].join(","));
        let words = Vec::from_iter((0..30).map(|number| format!("a{number}.example.com"))).join(",");
        let wide = format!("permissions: [{{resource: [{words}], names: [{words}], verbs: get}}]");
        let swollen = format!("{{params: {{a: &a [{words}], b: [{}]}}}}", ["*a"; 300].join(","));
        for (chore, why) in [
            (wide.as_str(), "500 combinations"),
            (&swollen, "32 KiB"),
            ("serviceAccount: ops/one", "always act as team/kubechore"),
            ("isolation: none", "always run in a worker"),
            ("stateName: other.job", "can't be the name of a store"),
            ("triggers: [{validate: pods}]", "can't have a `validate`"),
            ("triggers: [{mutate: pods}]", "can't have a `mutate`"),
            ("triggers: [{convert: widgets.example.com}]", "can't have a `convert`"),
            ("triggers: [{hook: {signature: token, credential: key}}]", "can't have a `hook`"),
            ("triggers: [{watch: pods, cluster: fat}]", "only the local cluster"),
            ("permissions: [{url: 'https://a.example/teams', credential: vaulx}]", "no credential"),
            ("permissions: [{url: 'https://a.example/'}]", "outside"),
            ("limits: {memory: 65Mi}", "ceiling of 64Mi"),
            ("budget: {writes: 10}", "above"),
            (&many, "at most 16"),
        ] {
            let problem = read(chore).unwrap_err();
            assert!(problem.contains(why) && !problem.contains("far") && !problem.contains("vault"), "{problem}");
        }
    }
}
