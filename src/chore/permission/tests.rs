use std::collections::HashSet;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::*;

const CLUSTERS: [&str; 2] = ["", "garden"];
const RESOURCES: [&str; 4] = ["pods", "pods/status", "secrets", "pods.metrics.k8s.io"];
const NAMESPACES: [&str; 2] = ["a", "ab"];
const NAMES: [&str; 3] = ["web", "web-1", "db"];

fn owned(texts: Vec<&str>) -> Vec<String> {
    texts.into_iter().map(Into::into).collect()
}

prop_compose! {
    fn grant()(
        cluster in select(&CLUSTERS[..]),
        resource in select(&RESOURCES[..]),
        verbs in subsequence(Verb::ALL.to_vec(), 0..4),
        namespaces in prop::option::of(subsequence(NAMESPACES.to_vec(), 0..=2)),
        names in prop::option::of(subsequence(vec!["web", "web-*", "db"], 0..=2)),
    ) -> ResourceGrant {
        let resource = resource.parse().unwrap();
        ResourceGrant { cluster: cluster.into(), resource, verbs, namespaces: namespaces.map(owned), names: names.map(owned) }
    }
}

fn everything(known: &[&str]) -> Vec<Option<String>> {
    known.iter().map(|one| Some(one.to_string())).chain([None]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn exactly_the_calls_that_one_grant_spells_out_are_allowed(resources in prop::collection::vec(grant(), 0..5)) {
        let spelled = |list: &Option<Vec<String>>, known| match list {
            Some(list) => list.iter().map(|one| Some(one.replace('*', "1"))).collect(),
            None => everything(known),
        };
        let mut granted = HashSet::new();
        for grant in &resources {
            for verb in &grant.verbs {
                for namespace in spelled(&grant.namespaces, &NAMESPACES[..]) {
                    for name in spelled(&grant.names, &NAMES[..]) {
                        granted.insert((grant.cluster.clone(), grant.resource.clone(), *verb, namespace.clone(), name));
                    }
                }
            }
        }
        let permissions = Permissions { resources, urls: vec![] };
        for (cluster, resource) in CLUSTERS.iter().flat_map(|cluster| RESOURCES.map(|resource| (*cluster, resource))) {
            let resource: ResourceName = resource.parse().unwrap();
            for (verb, namespace) in Verb::ALL.iter().flat_map(|verb| everything(&NAMESPACES).into_iter().map(|ns| (*verb, ns))) {
                for name in everything(&NAMES) {
                    let access = Access { cluster, resource: &resource, verb, namespace: namespace.as_deref(), name: name.as_deref() };
                    let expected = granted.contains(&(cluster.into(), resource.clone(), verb, namespace.clone(), name.clone()));
                    prop_assert_eq!(permissions.allows(&access), expected, "{}", access);
                }
            }
        }
    }
}

#[test]
fn a_url_grant_matches_by_origin_and_whole_segments() {
    let base = Url::parse("https://hooks.example.com/team/").unwrap();
    let under = |url: &str| url_is_under(&Url::parse(url).unwrap(), &base);
    for url in ["https://hooks.example.com/team", "https://HOOKS.example.com:443/team/a%2Fb?x=.."] {
        assert!(under(url), "{url}");
    }
    for url in [
        "http://hooks.example.com/team/",
        "https://hooks.example.com:8443/team/",
        "https://hooks.example.com.evil.example/team/",
        "https://hooks.example.com@evil.example/team/",
        "https://hooks.example.com/teams",
        "https://hooks.example.com/team/../admin",
        "https://hooks.example.com/team/%2e%2e/admin",
        "https://hooks.example.com/team/..%2Fadmin",
        "https://hooks.example.com/team/..;/admin",
    ] {
        assert!(!under(url), "{url}");
    }
}

#[test]
fn the_longer_of_two_url_grants_wins() {
    let grant = |url: &str, credential: &str| UrlGrant {
        url: url.parse().unwrap(),
        methods: vec!["GET".into()],
        credential: Some(credential.into()),
    };
    let urls = vec![grant("https://a.example/x/", "long"), grant("https://a.example/", "short")];
    let permissions = Permissions { resources: vec![], urls };
    let url = "https://a.example/x/y".parse().unwrap();
    assert_eq!(permissions.url_grant("GET", &url).unwrap().credential.as_deref(), Some("long"));
    assert_eq!(permissions.url_grant("POST", &url), None);
}
