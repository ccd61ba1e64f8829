//! Removals that run no hook. The controller's rights are gone before it hears of them.

use serde_json::{Value, json};

use super::{count_gated, pods_with, run};
use crate::support::cluster::Cluster;
use crate::support::daemon::Daemon;
use crate::support::installation::{NAMESPACE, helm};
use crate::support::karpenter::Karpenter;
use crate::support::pacing::{Paced, asking_for, create_burst, pod};
use crate::support::process::Process;
use crate::support::{SHORT_LEASE, wait_for, yaml};

const PODS: usize = 20;
const OWN: &str = "app.kubernetes.io/name=jobpack";

/// Pods wait and a pool sleeps.
struct Removal {
    controllers: Vec<Daemon>,
    _garbage_collector: Process,
    paced: Paced,
}

impl Removal {
    fn start() -> Self {
        let cluster = Cluster::start();
        cluster.add_nodes(
            "base",
            1,
            &json!({"metadata": {"labels": {"kubernetes.io/os": "linux"}}}),
        );
        Karpenter(&cluster).install();
        Karpenter(&cluster).add_pool("batch", "{}");
        cluster.kubectl(&["apply", "-f", "deploy/manifests/namespace.yaml"], "").text();
        // The revisions to roll back to.
        for has_controller in [false, true] {
            let args =
                ["upgrade", "--install", "jobpack", "deploy/chart", "-f", "-", "-n", NAMESPACE];
            let values =
                json!({"controller": {"enabled": has_controller}, "webhook": {"enabled": false}});
            helm(&[&args[..], &["--kubeconfig", &cluster.kubeconfig]].concat(), &values).text();
        }
        let schedule = yaml(
            "{apiVersion: jobpack.dev/v1, kind: OffHours, metadata: {name: staging}, spec: {nodePools: [batch]}}",
        );
        let values =
            json!({"policies": {"files": {"staging": schedule}}, "offHours": {"enabled": true}});
        let mut paced =
            Paced::with_flags(cluster, &yaml("job: {pace: {}}"), &values, &[SHORT_LEASE]);
        paced.installation.kill(&mut paced.controller.take().unwrap());
        let garbage_collector = paced.cluster().start_garbage_collector();
        let mut this =
            Self { controllers: Vec::new(), _garbage_collector: garbage_collector, paced };
        this.add_controller();
        this.add_controller();
        this.paced.webhook.wait_for_metric("jobpack_controller_live", 1.0);

        // The garbage collector would delete pods whose Job does not exist.
        let job = yaml(
            "{metadata: {name: report}, spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}",
        );
        let job =
            this.cluster().api.create("/apis/batch/v1/namespaces/default/jobs", &job).unwrap();
        let mut too_large = pod("job", 0, &json!({"spec": {"containers": asking_for("99")}}));
        too_large["metadata"]["ownerReferences"][0]["uid"] = job["metadata"]["uid"].clone();
        create_burst(this.cluster(), &["default".into()], PODS, &too_large);
        wait_for("the schedule", || {
            (run(&this.paced, "sleep staging --for=1h").code == Some(0)).then_some(())
        });
        wait_for("the pool to sleep", || (this.held() == (PODS, true)).then_some(()));
        this
    }

    fn add_controller(&mut self) {
        let controller = self.paced.start_controller();
        controller.wait_until_ready();
        let accounts =
            self.paced.installation.controller_args().join(" ").matches("-account=").count();
        wait_for("its cleanup accounts", || {
            (controller.process.log().matches("Made the cleanup account").count() == accounts)
                .then_some(())
        });
        self.controllers.push(controller);
    }

    fn cluster(&self) -> &Cluster {
        self.paced.cluster()
    }

    /// How many pods are gated, and whether the pool is blocked.
    fn held(&self) -> (usize, bool) {
        (count_gated(&self.paced, "case=job"), Karpenter(self.cluster()).is_blocked("batch"))
    }

    fn helm(&self, words: &str) -> String {
        self.paced.installation.helm(&Vec::from_iter(words.split(' ')), &Value::Null).text().into()
    }

    fn delete_manifests(&self, how: &str) {
        let manifests = self.helm("get manifest jobpack");
        self.cluster()
            .kubectl(&Vec::from_iter(format!("delete -f - {how}").split(' ')), &manifests)
            .text();
    }

    fn stop_controllers(&mut self, count: usize) {
        let stopping = Vec::from_iter(self.controllers.drain(..count));
        stopping.iter().for_each(|controller| controller.process.send_sigterm());
        stopping
            .into_iter()
            .for_each(|mut controller| assert!(controller.process.wait().success()));
    }

    /// As the kubelet does once their processes have ended.
    #[track_caller]
    fn end_own_pods_and_wait_until_none_is_left_of(&self, kinds: &str) {
        wait_for("the garbage collector", || {
            self.cluster().delete_pods(NAMESPACE);
            self.cluster()
                .kubectl(&["get", kinds, "-A", "-l", OWN, "-o", "name"], "")
                .text()
                .is_empty()
                .then_some(())
        });
    }
}

#[test]
fn the_last_controller_hands_everything_back_after_its_manifests_are_deleted() {
    let mut removal = Removal::start();
    removal.add_controller();
    removal.stop_controllers(1);
    assert_eq!(removal.held(), (PODS, true), "a rolling update hands nothing back");

    // As Argo CD does. It would wait for the pods, which end only below.
    removal.delete_manifests("--cascade=foreground --wait=false");
    removal.controllers[0].wait_for_log("Cannot hold the Lease");
    removal.paced.webhook.process.send_sigterm();
    removal.stop_controllers(2);
    assert_eq!(removal.held(), (0, false));
    let reasons = pods_with(&removal.paced, "case=job");
    assert!(
        reasons
            .iter()
            .all(|pod| pod["metadata"]["annotations"]["jobpack.dev/released"] == "no_controller")
    );
    removal.end_own_pods_and_wait_until_none_is_left_of(
        "serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings",
    );
}

#[test]
fn a_rollback_hands_back_what_the_earlier_revision_lacks() {
    let mut removal = Removal::start();
    removal.helm("rollback jobpack 2");
    // However long the new replicas take to come.
    wait_for("the pool to wake", || (removal.held() == (PODS, false)).then_some(()));
    removal.add_controller();
    removal.stop_controllers(2);
    assert_eq!(removal.held(), (PODS, false));

    removal.helm("rollback jobpack 1");
    removal.stop_controllers(1);
    assert_eq!(removal.held(), (0, false));
}

#[test]
fn a_dead_controller_hangs_no_removal_and_its_accounts_go_with_the_namespace() {
    let mut removal = Removal::start();
    removal.controllers.clear();
    removal.delete_manifests("--timeout=60s");
    removal.end_own_pods_and_wait_until_none_is_left_of("pods");
    removal.cluster().kubectl(&["delete", "namespace", NAMESPACE, "--timeout=100s"], "").text();
    removal.end_own_pods_and_wait_until_none_is_left_of("clusterroles,clusterrolebindings");
}
