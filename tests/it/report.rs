//! `report`, from what kubectl prints.

use serde_json::{Value, json};

use crate::support::command::jobpack;
use crate::support::process::Scratch;
use crate::support::{in_repository, job_pod, list, policy, yaml};

const NOW: &str = "2026-12-21T12:00:00Z";

/// Of 4 CPUs.
fn node(name: &str, fields: &str) -> Value {
    let status = json!({
        "allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": NOW}],
    });
    let mut node = json!({"kind": "Node", "metadata": {"name": name}, "status": status});
    json_patch::merge(&mut node, &yaml(fields));
    node
}

/// Of the Job `report`, and two hours old.
fn pod(name: &str, node: &str, cpu: &str, fields: &str) -> Value {
    let start = "2026-12-21T10:00:00Z";
    let container = json!({"name": "app", "resources": {"requests": {"cpu": cpu}}});
    let mut pod = job_pod(&json!({
        "metadata": {"name": name, "namespace": "reports", "creationTimestamp": start, "labels": {"app": name}},
        "spec": {"nodeName": node, "restartPolicy": "Never", "containers": [container]},
        "status": {"phase": "Running", "startTime": start},
    }));
    json_patch::merge(&mut pod, &yaml(fields));
    pod
}

fn printed(items: &[Value]) -> String {
    format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": items}))
}

fn report(args: &[&str], items: &[Value]) -> Value {
    jobpack(&[&["report", "-", "-ojson"], args].concat(), printed(items)).json()
}

fn annotated(key: &str, value: &str) -> String {
    format!("metadata: {{annotations: {{{key}: '{value}'}}}}")
}

fn owned_by(kind: &str) -> String {
    format!("metadata: {{ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: a}}]}}")
}

/// Of the node `a`, which has the pod `a`. The node `spare` is empty.
fn reasons(node_fields: &str, pod_fields: &str, more: &[Value]) -> String {
    let items = [node("a", node_fields), node("spare", "{}"), pod("a", "a", "1", pod_fields)];
    let report = report(&[], &[&items, more].concat());
    let node = list(&report["nodes"]).iter().find(|node| node["name"] == "a").unwrap();
    let reasons = list(&node["blockers"]).iter().map(|it| it["reason"].as_str().unwrap());
    reasons.collect::<Vec<_>>().join(" ")
}

fn budget(allowed: u32) -> Value {
    let (spec, status) = (
        json!({"selector": {"matchLabels": {"app": "a"}}}),
        json!({"disruptionsAllowed": allowed}),
    );
    json!({"kind": "PodDisruptionBudget", "metadata": {"name": "a", "namespace": "reports"}, "spec": spec, "status": status})
}

#[test]
fn cluster_autoscalers_rules_say_what_holds_a_node() {
    let safe = |value| annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", value);
    let scratch_disk = "spec: {volumes: [{name: a, emptyDir: {}}]}";
    let system =
        |created| format!("metadata: {{namespace: kube-system, creationTimestamp: '{created}'}}");
    for (pod, expected) in [
        ("{}".into(), ""),
        (safe("false"), "protected"),
        (safe("on-completion"), "protected"),
        (format!("{}\nstatus: {{phase: Succeeded}}", safe("false")), ""),
        (format!("{}\nspec: {{priority: -11}}", safe("false")), ""),
        (annotated("karpenter.sh/do-not-disrupt", "true"), ""),
        ("metadata: {ownerReferences: null}".into(), "unmanaged"),
        (owned_by("Workflow"), "unmanaged"),
        (scratch_disk.into(), "local-storage"),
        (scratch_disk.replace("{}", "{medium: Memory}"), ""),
        (format!("{scratch_disk}\n{}", safe("true")), ""),
        (format!("{scratch_disk}\n{}", owned_by("DaemonSet")), ""),
        (system("2026-12-21T11:30:00Z"), "system-pod"),
        (format!("{}\n{scratch_disk}", system("2026-12-21T10:30:00Z")), ""),
        ("spec: {overhead: {memory: 9Gi}}".into(), "busy"),
        ("spec: {nodeSelector: {disk: ssd}}".into(), "no-room"),
    ] {
        assert_eq!(reasons("{}", &pod, &[]), expected, "{pod}");
    }
    assert_eq!([0, 1].map(|allowed| reasons("{}", "{}", &[budget(allowed)])), ["budget", ""]);
    assert_eq!(reasons("{}", &owned_by("DaemonSet"), &[budget(0)]), "");
    assert_eq!(reasons("{}", "{}", &[pod("b", "spare", "3500m", "{}")]), "no-room");
    let kept = annotated("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true");
    assert_eq!(reasons(&kept, "{}", &[]), "pinned");
    assert_eq!(
        reasons("metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}", "{}", &[]),
        "no-autoscaler"
    );

    let aks = "metadata: {labels: {kubernetes.azure.com/agentpool: a}}";
    assert_eq!(reasons(aks, scratch_disk, &[]), "");
    let gpu = "status: {allocatable: {nvidia.com/gpu: '1'}}";
    assert_eq!(reasons(gpu, "spec: {overhead: {cpu: '2'}}", &[]), "");
    assert_eq!(reasons(gpu, "spec: {overhead: {nvidia.com/gpu: '1'}}", &[]), "busy");

    let flags = "[--skip-nodes-with-local-storage=false, --scale-down-utilization-threshold=0.2]";
    assert_eq!(reasons("{}", scratch_disk, &[autoscaler("cluster-autoscaler", flags)]), "busy");
    let off = autoscaler("cluster-autoscaler", "[--scale-down-enabled=false]");
    assert_eq!(reasons("{}", scratch_disk, &[off]), "no-autoscaler");
}

#[test]
fn a_protected_pod_that_is_stuck_is_told_from_one_that_works() {
    let (long_ago, just_now) = ("2026-12-21T10:30:00Z", "2026-12-21T11:59:00Z");
    let status = |name: &str, state: &str| {
        format!(
            "{{name: {name}, image: a, imageID: a, ready: false, restartCount: 0, state: {state}}}"
        )
    };
    let ended = |name, time| {
        status(name, &format!("{{terminated: {{exitCode: 0, finishedAt: '{time}'}}}}"))
    };
    let running = |name| status(name, "{running: {}}");
    let crashed = |restarts: u32| {
        status("app", "{waiting: {reason: CrashLoopBackOff}}")
            .replace(": 0", &format!(": {restarts}"))
    };
    let of_containers = |all: [String; 2]| format!("containerStatuses: [{}]", all.join(", "));
    let protected = annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false");
    for (status, expected) in [
        ("phase: Pending".into(), "never-started"),
        (format!("phase: Pending, startTime: '{just_now}'"), "protected"),
        (format!("phase: Pending, initContainerStatuses: [{}]", running("fetch")), "protected"),
        (
            format!("phase: Pending, initContainerStatuses: [{}]", ended("fetch", just_now)),
            "protected",
        ),
        (of_containers([ended("app", long_ago), running("istio-proxy")]), "sidecar-runs-on"),
        (of_containers([ended("app", long_ago), running("log-forwarder")]), "sidecar-runs-on"),
        (of_containers([ended("app", just_now), running("istio-proxy")]), "protected"),
        (of_containers([ended("app", long_ago), running("catalog")]), "protected"),
        (of_containers([running("app"), ended("istio-proxy", long_ago)]), "protected"),
        (of_containers([crashed(280), running("istio-proxy")]), "crash-loop"),
        (of_containers([crashed(1), running("istio-proxy")]), "protected"),
    ] {
        assert_eq!(
            reasons("{}", &format!("{protected}\nstatus: {{{status}}}"), &[]),
            expected,
            "{status}"
        );
    }
    assert_eq!(reasons("{}", "status: {phase: Pending}", &[]), "");
}

#[test]
fn the_table_shows_an_overdue_job_and_a_node_that_is_short_of_memory() {
    let protected = annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false");
    let items = [node("a", "{}"), pod("a", "a", "1", &protected), pod("b", "a", "1", "{}")];
    let overload = "By the table, the pods of a use 20Gi of memory, and it has 16Gi.";
    for (row, reason, overloads) in
        [("10Gi,20m", "overdue", json!([overload])), ("8Gi,1h", "protected", json!([]))]
    {
        let scratch = Scratch::new();
        let table =
            format!("namespace,workload,container,cpu,memory,duration\n*,report,app,1,{row}\n");
        let report = report(&["--usage", &scratch.write("usage.csv", table)], &items);
        assert_eq!(report["nodes"][0]["blockers"][0]["reason"], reason);
        assert_eq!(report["nodes"][0]["overloads"], overloads);
    }
}

#[test]
fn nodes_that_boot_or_that_pods_wait_for_are_not_taken_for_idle() {
    let booting = format!(
        "{{metadata: {{creationTimestamp: '{NOW}'}}, status: {{conditions: [{{type: Ready, status: 'False'}}]}}}}"
    );
    let waiting = pod("b", "a", "1", "{spec: {nodeName: null}, status: {phase: Pending}}");
    let run = jobpack(&["report", "-"], printed(&[node("a", "{}"), node("b", &booting), waiting]));
    assert!(
        run.text().contains("0 of 2 nodes in use, and 1 starting; 1 job waits for a node."),
        "{}",
        run.stdout
    );
    assert!(run.stdout.contains("awaited: ") && run.stdout.contains("starting: "));
}

#[test]
fn a_pod_whose_node_is_not_in_the_input_is_told_of() {
    let run = jobpack(&["report", "-"], printed(&[node("a", "{}"), pod("a", "gone", "1", "{}")]));
    assert!(run.text().contains("their nodes are not in the input: gone"), "{}", run.stdout);
}

fn autoscaler(image: &str, flags: &str) -> Value {
    let container = format!("{{name: a, image: '{image}', args: {flags}}}");
    pod(
        "autoscaler",
        "spare",
        "0",
        &format!("spec: {{restartPolicy: Always, containers: [{container}]}}"),
    )
}

#[test]
fn karpenters_rules_hold_for_its_nodes() {
    let pooled = "metadata: {labels: {karpenter.sh/nodepool: batch}}";
    for (value, expected) in [("true", "protected"), ("3h", "protected"), ("1h", ""), ("soon", "")]
    {
        let pod = annotated("karpenter.sh/do-not-disrupt", value);
        assert_eq!(reasons(pooled, &pod, &[]), expected, "{value}");
    }
    let large_and_unmanaged = "{metadata: {ownerReferences: null}, spec: {overhead: {cpu: '2'}}}";
    assert_eq!(reasons(pooled, large_and_unmanaged, &[]), "");
    let mut second = budget(1);
    second["metadata"]["name"] = "second".into();
    assert_eq!(reasons(pooled, "{}", &[budget(1), second]), "budget");
    let mut lenient = budget(0);
    lenient["spec"]["unhealthyPodEvictionPolicy"] = "AlwaysAllow".into();
    let unready = "status: {conditions: [{type: Ready, status: 'False'}]}";
    for (pod, budget, expected) in [
        (&*owned_by("DaemonSet"), budget(0), "budget"),
        (&owned_by("Node"), budget(0), ""),
        ("spec: {tolerations: [{operator: Exists}]}", budget(0), ""),
        (unready, budget(0), "budget"),
        (unready, lenient.clone(), ""),
        ("{}", lenient, "budget"),
    ] {
        assert_eq!(reasons(pooled, pod, &[budget]), expected, "{pod}");
    }
    let old = [autoscaler("karpenter/controller:1.8.0", "[]")];
    assert_eq!(reasons(pooled, &annotated("karpenter.sh/do-not-disrupt", "3h"), &old), "");
    assert_eq!(reasons("{}", "{}", &old), "no-autoscaler");
    let pool = yaml(
        "{kind: NodePool, metadata: {name: batch}, spec: {disruption: {consolidationPolicy: WhenEmpty}}}",
    );
    assert_eq!(reasons(pooled, "{}", &[pool]), "pool-policy");
}

#[test]
fn the_fewest_nodes_allow_for_daemons_placement_and_the_table() {
    let fewest = |fields: &str, daemon_cpu| {
        let each = ["a", "b", "c", "d"].into_iter().flat_map(|name| {
            let own = if name == "d" { fields } else { "{}" };
            let labels = format!("metadata: {{labels: {{name: {name}}}}}");
            let daemon = pod(&format!("daemon-{name}"), name, daemon_cpu, &owned_by("DaemonSet"));
            [node(name, &labels), pod(name, name, "1", own), daemon]
        });
        let table = Scratch::new();
        let usage =
            table.write("usage.csv", "namespace,workload,container,cpu\nreports,report,app,3\n");
        let report =
            report(&["--usage", &usage], &[each.collect(), vec![node("empty", "{}")]].concat());
        ["nodesInUse", "fewestNodes", "fewestNodesByTable"].map(|key| report[key].as_u64().unwrap())
    };
    assert_eq!(fewest("{}", "0"), [4, 1, 4]);
    assert_eq!(fewest("spec: {nodeSelector: {name: d}}", "0"), [4, 1, 4]);
    // The empty node has no daemon yet.
    assert_eq!(fewest("spec: {nodeSelector: {name: d}}", "2500m"), [4, 2, 4]);
    assert_eq!(fewest("spec: {overhead: {cpu: '1'}}", "0"), [4, 2, 4]);
}

#[test]
fn shadow_changes_come_from_the_policies_if_given_and_else_from_the_pods() {
    let recorded = annotated("jobpack.dev/shadow", r#"{"old":{"spot":["x"]}}"#);
    let items = [
        node("a", "{}"),
        pod("a", "a", "1", &recorded),
        pod("b", "a", "1", "status: {phase: Failed}"),
    ];
    let changes = |args| {
        let report = report(args, &items);
        json!(
            list(&report["shadow"])
                .iter()
                .map(|it| [&it["policy"], &it["actions"], &it["pods"]])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(changes(&[]), json!([["old", ["spot"], 1]]));
    let given = ["--policies=policies/examples/shadow-rollout.yaml"];
    assert_eq!(changes(&given), json!([["rollout-shadow", ["binPack", "pace", "protect"], 2]]));

    let scratch = Scratch::new();
    let spec = yaml("{mode: shadow, protect: , match: {namespaceSelector: {matchLabels: {a: b}}}}");
    let file = scratch.write("choosy.yaml", policy("choosy", &spec).to_string());
    assert_eq!(
        report(&["--policies", &file], &items)["notChecked"][1]["what"],
        "namespace selectors"
    );
}

#[test]
fn the_readme_shows_what_its_command_prints() {
    let readme = std::fs::read_to_string(in_repository("README.md")).unwrap();
    let block = readme.split("$ jobpack report").nth(1).and_then(|rest| rest.split("```").next());
    let (args, shown) = block.unwrap().split_once('\n').unwrap();
    let run =
        jobpack(&["report"].into_iter().chain(args.split_whitespace()).collect::<Vec<_>>(), "");
    assert_eq!(run.text(), shown);
}

#[test]
fn the_page_loads_nothing_and_names_stay_text() {
    let name = "<script>a\"&\u{1b}[2J";
    let items =
        printed(&[node(name, "{}"), pod(name, name, "1", "metadata: {ownerReferences: null}")]);
    let scratch = Scratch::new();
    let file = scratch.write("report.html", "an earlier page");
    let run = jobpack(&["report", "-", "--html", &file], items);
    assert!(run.text().contains("<script>a\"& [2J"), "{run:?}");
    let page = std::fs::read_to_string(file).unwrap();
    assert!(page.contains("&lt;script&gt;a&quot;&amp;") && page.contains("height:25.0%"), "{page}");
    for loader in ["<script", "<link", "src=", "url(", "://"] {
        assert!(!page.contains(loader), "{loader}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved_or_split() {
    let items = [node("a", "{}"), pod("a", "a", "1", "{}")];
    let (expected, text) = (report(&[], &items), printed(&items));
    let utf16 = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(jobpack(&["report", "-", "-ojson"], utf16).json(), expected);
    let scratch = Scratch::new();
    let nodes = scratch.write("nodes.json", printed(&items[..1]));
    assert_eq!(jobpack(&["report", "-", &nodes, "-ojson"], text).json(), expected);

    let misspelt = printed(&[items[1].clone(), pod("b", "a", "1", "kind: pod")]);
    assert_eq!(
        jobpack(&["report", "-", &nodes], misspelt).stderr,
        "Skipping 1 object of the kind \"pod\".\n"
    );

    let run = jobpack(&["report", &nodes, "--html", &nodes], "");
    assert_eq!(
        (run.code, std::fs::read_to_string(nodes).unwrap()),
        (Some(2), printed(&items[..1]))
    );
}

#[test]
fn other_input_is_refused_with_the_cure() {
    for (input, expected) in [
        (printed(&[pod("a", "a", "1", "{}")]), "there is no Node in"),
        (printed(&[node("a", "{}")]), "there is no Pod in"),
        (printed(&[node("a", "{}"), pod("", "a", "1", "{}")]), "missing field `metadata.name`"),
        ("NAME   STATUS\nnode/a   Ready\n".into(), "there is no Node in"),
        (printed(&[node("a", "spec: {taints: 3}"), pod("a", "a", "1", "{}")]), "<stdin>:4"),
    ] {
        let run = jobpack(&["report", "-"], input);
        assert!(
            run.stderr.contains(expected) && run.stderr.contains("kubectl get nodes,pods"),
            "{run:?}"
        );
        assert_eq!((run.code, &*run.stdout), (Some(1), ""));
    }
}
