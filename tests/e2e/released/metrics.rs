//! The names, types and labels of the series.

use regex::Regex;

use super::add_sample;
use super::surface::Surface;
use crate::support::{Project, control_plane, eventually};

#[test]
fn every_metric_keeps_its_name_type_and_labels() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let _sink = add_sample(&project);
    let daemon = project.serve(&[]);
    daemon.run("sample", "").ok();
    let page = eventually("a run to be counted", || {
        let page = daemon.api.get("/metrics").body;
        page.contains(r#""succeeded""#).then_some(page)
    });

    let mut surface = Surface::default();
    let label = Regex::new(r#"(\w+)=""#).unwrap();
    for line in page.lines() {
        if let Some((family, kind)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            surface.add(family, kind);
        } else if !line.starts_with('#') {
            let series = line.split(['{', ' ']).next().unwrap();
            surface.add(series, "series");
            label.captures_iter(line).for_each(|found| surface.add(series, format!("label={}", &found[1])));
        }
    }
    surface.assert_keeps_listed("metrics");
}
