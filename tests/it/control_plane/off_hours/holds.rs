//! A hold stays with its pool, whatever becomes of its schedule's name or of the ConfigMap.

use serde_json::{Value, json};

use super::{FRIDAY_NIGHT, Rig, weeknights};
use crate::support::karpenter::pool_manifest;
use crate::support::wait_for;

const LEDGER: &str = "/api/v1/namespaces/jobpack-system/configmaps/jobpack-off-hours";
const MONDAY_NIGHT: &str = "2027-01-11T19:00+01";

#[test]
fn a_hold_stays_with_its_pool() {
    let mut rig = Rig::with_pool();
    a_wake_outlasts_its_schedule_and_the_config_map(&mut rig);
    a_sleep_outlasts_them_too_but_not_its_block(&mut rig);
    a_hold_that_only_the_config_map_has_is_obeyed_and_copied(&mut rig);
    the_right_to_patch_the_config_map_is_enough(&mut rig);
    a_deleted_config_map_returns_only_once_helm_would_have_finished(&mut rig);
}

fn set_ledger(rig: &Rig, data: &Value) {
    rig.installation.cluster.api.patch(LEDGER, &json!({"data": data})).unwrap();
}

/// With none, the controller makes no rounds to wait for.
fn drop_schedules(rig: &mut Rig) {
    rig.edit(&[], "Reloaded");
    let published = || rig.installation.cluster.api.get(LEDGER).unwrap()["data"].take();
    wait_for("the schedules to go", || (published()["schedules.yaml"] == "").then_some(()));
}

#[track_caller]
fn assert_stays_awake(rig: &Rig) {
    rig.settle();
    assert!(!rig.karpenter().is_blocked("batch"));
    assert_eq!(rig.karpenter().terminating(), [""; 0]);
}

fn a_wake_outlasts_its_schedule_and_the_config_map(rig: &mut Rig) {
    let spec = weeknights("batch");
    for command in ["wake first", "wake --all"] {
        rig.begin(&[("first", &spec)]);
        rig.go_to(FRIDAY_NIGHT);
        rig.jobpack(command).text();
        rig.karpenter().add_node("batch", "needed");
        rig.installation
            .cluster
            .kubectl(&["replace", "-f", "-"], &pool_manifest("batch", "weight: 1").to_string())
            .text();
        assert_stays_awake(rig);
        set_ledger(rig, &Value::Null);
        assert_stays_awake(rig);
        rig.edit(&[("second", &spec)], "Reloaded");
        assert_stays_awake(rig);
        drop_schedules(rig);
        rig.edit(&[("third", &spec)], "Reloaded");
        assert_stays_awake(rig);
        assert!(rig.jobpack("status").text().contains("awake (on demand)"));

        rig.go_to(MONDAY_NIGHT);
        rig.karpenter().terminate(&["needed"]);
        assert!(rig.karpenter().hold("batch").is_null());
    }
}

fn a_sleep_outlasts_them_too_but_not_its_block(rig: &mut Rig) {
    rig.begin(&[("demo", "nodePools: [batch]")]);
    rig.jobpack("sleep demo --wait").text();
    set_ledger(rig, &Value::Null);
    rig.edit(&[("renamed", "nodePools: [batch]")], "Reloaded");
    rig.settle();
    assert!(rig.karpenter().is_blocked("batch"));
    drop_schedules(rig);
    wait_for("the pool to wake", || (!rig.karpenter().is_blocked("batch")).then_some(()));
    rig.edit(&[("demo", "nodePools: [batch]")], "Reloaded");
    assert_stays_awake(rig);
}

/// As version 0.1.0 left it, before an upgrade that may rename the schedule too.
fn a_hold_that_only_the_config_map_has_is_obeyed_and_copied(rig: &mut Rig) {
    let stored = r#"{"since":"2027-01-08T18:30:00Z","state":"awake"}"#;
    for (before, after) in [("same", "same"), ("old", "new")] {
        rig.begin(&[(before, &weeknights("batch"))]);
        rig.karpenter().add_node("batch", "needed");
        rig.restart(|rig| {
            set_ledger(rig, &json!({format!("hold.{before}"): stored}));
            rig.inputs.set_time(FRIDAY_NIGHT);
            rig.inputs.set_schedules(&[(after, &weeknights("batch"))]);
        });
        assert_stays_awake(rig);
        assert_eq!(rig.karpenter().hold("batch").to_string(), stored);
        rig.jobpack(&format!("wake {after} --for 0")).text();
        rig.karpenter().terminate(&["needed"]);
    }
}

fn the_right_to_patch_the_config_map_is_enough(rig: &mut Rig) {
    let operator = rig.add_operator();
    rig.begin(&[("staging", &weeknights("batch"))]);
    rig.jobpack_as(&operator, "sleep staging --wait").text();
    assert!(rig.karpenter().is_blocked("batch"));
    rig.go_to(FRIDAY_NIGHT);
    rig.jobpack_as(&operator, "wake staging --wait").text();
    set_ledger(rig, &Value::Null);
    assert_stays_awake(rig);

    rig.restart(|rig| {
        rig.jobpack_as(&operator, "wake staging --for 1h").text();
    });
    assert_eq!(rig.karpenter().hold("batch")["until"], "2027-01-08T20:00:00Z");
}

fn a_deleted_config_map_returns_only_once_helm_would_have_finished(rig: &mut Rig) {
    rig.begin(&[("nights", &weeknights("batch"))]);
    let api = &rig.installation.cluster.api;
    api.delete(LEDGER).unwrap();
    rig.settle();
    assert!(api.get(LEDGER).is_err());
    rig.go_to(FRIDAY_NIGHT);
    assert!(api.get(LEDGER).unwrap()["data"]["schedules.yaml"].to_string().contains("nights"));
}
