//! `jobpack preview`. That it agrees with the API server is tested in `control_plane`.

use std::io::Seek;

use serde_json::{Value, json};

use crate::support::command::{finish, jobpack, jobpack_command, preview};
use crate::support::process::Scratch;
use crate::support::{in_repository, job_pod, list, policy, review_of, yaml, yaml_documents};

const CRON_JOB: &str = "docs/examples/cronjob.yaml";
const USAGE: &str = "docs/examples/usage.csv";

#[test]
fn the_readme_shows_what_its_command_prints() {
    let readme = std::fs::read_to_string(in_repository("README.md")).unwrap();
    let shown = readme.split("```diff\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let run = jobpack(&["preview", "--usage", USAGE, CRON_JOB], "");
    let changes = |text: &str| -> Vec<String> {
        text.lines().filter(|line| line.starts_with(['+', '-'])).map(Into::into).collect()
    };
    assert!(shown.contains("cpu: 750m"));
    assert_eq!(changes(shown), changes(run.text()));
}

#[test]
fn it_says_for_each_policy_and_action_what_was_done_or_why_not() {
    let scratch = Scratch::new();
    let policies = [
        (
            "a-main",
            "{binPack: {}, protect: {karpenter: false}, nodeSelector: {pool: a}, rightSize: {cpu: {max: 500m}}}",
        ),
        ("b-trial", "{mode: shadow, spot: {provider: karpenter, mode: require}}"),
        ("c-elsewhere", "{match: [{namespaces: prod-*}, {owners: Workflow}], protect: {}}"),
        ("d-excluding", "{exclude: {namespaces: team}, protect: {}}"),
    ];
    let policies =
        policies.map(|(name, spec)| policy(name, &yaml(spec)).to_string()).join("\n---\n");
    let pod = job_pod(&yaml(
        "{metadata: {annotations: {jobpack.dev/skip: binPack}}, spec: {nodeSelector: {pool: b}}}",
    ));
    let policies = scratch.write("policies.yaml", policies);
    let usage = scratch.write(
        "usage.csv",
        "namespace,workload,container,cpu\nteam,report,app,2\nteam,x,app,500\n",
    );
    let run = jobpack(
        &[
            "preview",
            "--policies",
            &policies,
            "--usage",
            &usage,
            "--default-namespace",
            "team",
            "-",
        ],
        pod.to_string(),
    );
    assert_eq!(
        run.text().split("@@").next().unwrap(),
        "\
Pod team/report-
  workload: report
  policy a-main
      binPack       skipped: the pod opts out with jobpack.dev/skip
    + protect       annotation cluster-autoscaler.kubernetes.io/safe-to-evict=false
    + rightSize     app cpu unset -> 500m (row report is 2; the pod is at the policy's max)
      nodeSelector  skipped node selector pool=a: the pod has its own value
  policy b-trial (shadow: would do this)
    ? spot  requirement for nodes with karpenter.sh/capacity-type=spot
  policy c-elsewhere does not match: its namespace is not prod-*; its owner is not Workflow
  policy d-excluding does not match: it is excluded
  placed as if it asked for 2 of cpu, which its row says it uses
"
    );
    assert!(run.stderr.starts_with("warning: cpu `500`"), "{}", run.stderr);
}

#[test]
fn colour_is_used_only_when_it_is_wanted() {
    let has_colour = |variables: &[(&str, &str)]| {
        let run =
            finish(jobpack_command(&["preview", CRON_JOB]).envs(variables.iter().copied()), "");
        run.text().contains("\x1b[32m+    group: job")
    };
    assert!(!has_colour(&[]));
    assert!(has_colour(&[("CLICOLOR_FORCE", "1")]));
    assert!(!has_colour(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn the_formats_agree_with_each_other() {
    let print = |format| {
        jobpack(&["preview", "--usage", USAGE, "-o", format, CRON_JOB], "").text().to_owned()
    };
    let mut pod = yaml(&print("pod"));
    assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"], "100m");
    json_patch::patch(
        &mut pod,
        &serde_json::from_str::<json_patch::Patch>(&print("patch")).unwrap(),
    )
    .unwrap();
    assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"], "750m");
    assert_eq!(yaml(&print("yaml")), pod);
    assert_eq!(serde_json::from_str::<Value>(&print("json")).unwrap(), pod);
    assert_eq!(
        jobpack(&["preview", "--usage", USAGE, "-o", "patch", "-"], print("yaml")).text(),
        "[]\n"
    );
}

#[test]
fn many_objects_read_the_same_however_they_are_wrapped() {
    let cron_job = yaml_documents(&in_repository(CRON_JOB)).remove(0);
    let one = preview(&[], &cron_job);
    let untyped = json!({"metadata": cron_job["metadata"], "spec": cron_job["spec"]});
    let text = std::fs::read_to_string(in_repository(CRON_JOB)).unwrap();
    let mut review = review_of("reports", &cron_job);
    review["request"]["kind"] = json!({"group": "batch", "kind": "CronJob"});
    for input in [
        format!("\u{feff}---\n{text}---\n# empty\n---\nkind: ConfigMap\n---\n{text}")
            .replace('\n', "\r\n"),
        format!("{cron_job:#}\n{review}"),
        json!([cron_job, cron_job]).to_string(),
        json!({"apiVersion": "v1", "kind": "List", "items": [cron_job, cron_job]}).to_string(),
        json!({"apiVersion": "batch/v1", "kind": "CronJobList", "items": [untyped, untyped]})
            .to_string(),
    ] {
        let pods = jobpack(&["preview", "-o", "json", "-"], &input).json();
        assert_eq!(list(&pods["items"]), [one.clone(), one.clone()], "{input}");
    }
}

#[test]
fn a_review_is_previewed_as_the_server_would_answer_it() {
    let pod = job_pod(&yaml("spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}"));
    let mut update = review_of("team", &pod);
    update["request"]["operation"] = "UPDATE".into();
    assert_eq!(preview(&[], &update), pod);
    assert_eq!(preview(&[], &review_of("kube-system", &pod)), pod);
    assert_eq!(preview(&["--namespace", "team"], &review_of("team", &pod)), pod);
    let created = preview(&[], &review_of("team", &pod));
    assert_eq!(
        (&created["metadata"]["labels"]["group"], &created["spec"]["dnsPolicy"]),
        (&json!("job"), &Value::Null)
    );
}

#[test]
fn a_bad_object_is_named_by_its_line_and_costs_only_itself() {
    let good = std::fs::read_to_string(in_repository(CRON_JOB)).unwrap();
    let job = "apiVersion: batch/v1\nkind: Job\nspec:\n  template:\n";
    for (bad, line, cure) in [
        (
            format!(
                "{job}    spec: {{containers: [{{name: a}}]}}\n    metadata:\n      annotations:\n        jobpack.dev/skip: true\n"
            ),
            8,
            "in quotes",
        ),
        (format!("{job}    spec:\n      containers: {{name: a}}\n"), 6, "make it a list"),
        (format!("{job}    containers: []\n"), 5, "no pod template"),
        ("just text\n".to_owned(), 1, "`apiVersion` and `kind`"),
    ] {
        let run = jobpack(&["preview", "-"], format!("{bad}---\n{good}"));
        assert!(
            run.code == Some(1) && run.stdout.starts_with("CronJob reports/nightly-rollup"),
            "{run:?}"
        );
        assert!(
            run.stderr.contains(&format!("<stdin>:{line}:")) && run.stderr.contains(cure),
            "{}",
            run.stderr
        );
    }
    let run = jobpack(&["preview", "-"], "kind: Service\nmetadata: {name: web}\n");
    assert!(
        run.code == Some(1)
            && run.stderr.contains("Skipping Service web")
            && run.stderr.contains("no pod to preview")
    );
}

#[test]
fn claims_that_a_controller_would_make_become_volumes() {
    let claims = "volumeClaimTemplates: [{metadata: {name: work}}]";
    for (kind, spec, claim) in [
        ("StatefulSet", "template: {spec: {containers: [{name: a}]}}", "work-db-0"),
        ("Workflow", "templates: [{name: t, container: {image: a}}]", "db-work"),
    ] {
        let pod = preview(
            &[],
            &yaml(&format!("{{kind: {kind}, metadata: {{name: db}}, spec: {{{claims}, {spec}}}}}")),
        );
        assert_eq!(
            pod["spec"]["volumes"],
            json!([{"name": "work", "persistentVolumeClaim": {"claimName": claim}}])
        );
    }
}

#[test]
fn namespaces_limit_ranges_and_quotas_among_the_input_are_heeded_wherever_they_stand() {
    let scratch = Scratch::new();
    let spec = "{match: {namespaceSelector: {matchLabels: {tier: batch}}}, binPack: {}, rightSize: {cpu: 4}}";
    let policies = scratch.write("p.yaml", policy("p", &yaml(spec)).to_string());
    let explain = |facts: &str| {
        jobpack(&["preview", "--policies", &policies, "--usage", USAGE, CRON_JOB, "-"], facts)
    };
    let namespace = "kind: Namespace\nmetadata: {name: reports, labels: {tier: batch}}\n";
    let with = |kind, spec| {
        format!(
            "{namespace}---\nkind: {kind}\nmetadata: {{name: a, namespace: reports}}\nspec: {spec}\n"
        )
    };
    for (facts, expected) in [
        (String::new(), "no cluster is configured"),
        (namespace.replace("batch", "web"), "its namespace's labels do not meet tier=batch"),
        (namespace.to_owned(), "app cpu 100m -> 750m"),
        (
            with("LimitRange", "{limits: [{type: Container, max: {cpu: 0.5}}]}"),
            "100m -> 500m (row nightly-rollup is 750m; it is at a bound of the namespace's LimitRange)",
        ),
        (with("ResourceQuota", "{hard: {requests.cpu: 700m}}"), "a quota counts it"),
        (
            with("ResourceQuota", "{hard: {cpu: 700m}}")
                .replace("namespace: reports", "namespace: other"),
            "100m -> 750m",
        ),
        (
            with("ResourceQuota", "{hard: {pods: 0}, scopes: [CrossNamespacePodAffinity]}"),
            "skipped pods in other namespaces",
        ),
    ] {
        let run = explain(&facts);
        assert!(run.text().contains(expected) && run.stderr.is_empty(), "{expected}: {run:?}");
    }

    let run = explain(&with("ResourceQuota", "{hard: {cpu: lots}}"));
    assert_eq!(run.code, Some(1));
    assert!(
        run.stderr.contains("<stdin>:6") && run.stderr.contains("write a quantity"),
        "{}",
        run.stderr
    );
}

#[test]
fn a_file_over_the_limit_is_refused_unread() {
    let mut file = tempfile::tempfile().unwrap();
    file.set_len(600 << 20).unwrap();
    let mut command = jobpack_command(&[""; 0]);
    let output = command.args(["preview", "-"]).stdin(file.try_clone().unwrap()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("over the limit of 512 MiB"));
    // Both processes share the position in the file.
    assert_eq!((output.status.code(), file.stream_position().unwrap()), (Some(1), 0));
}

#[test]
fn each_fault_of_a_list_on_one_line_has_its_column() {
    let item = json!({"kind": "Pod", "metadata": {"name": "é"}, "spec": {"containers": 7}});
    let text = json!({"kind": "List", "items": vec![item; 40]}).to_string();
    let run = jobpack(&["preview", "-"], &text);
    let columns = text.chars().zip(1..).filter(|(character, _)| *character == '7');
    let expected: Vec<_> = columns.map(|(_, column)| format!("--> <stdin>:1:{column}")).collect();
    let places = run.stderr.lines().map(str::trim).filter(|line| line.starts_with("-->"));
    assert_eq!(places.collect::<Vec<_>>(), expected);
}

#[test]
fn an_opt_out_that_no_pod_will_carry_changes_nothing_and_is_pointed_out() {
    let skip = "{annotations: {jobpack.dev/skip: 'true'}}";
    let pod = "spec: {containers: [{name: a}]}";
    let steps = "templates: [{name: t, container: {image: a}}]";
    let job = "spec.template.metadata.annotations";
    let cron_job = "spec.jobTemplate.spec.template.metadata.annotations";
    let workflow = "spec.podMetadata.annotations";
    let cron_workflow = "spec.workflowSpec.podMetadata.annotations";
    for (kind, fields, right_place) in [
        ("Job", "metadata: SKIP, spec: {template: {POD}}", job),
        ("Job", "metadata: LABEL, spec: {template: {POD}}", job),
        ("Job", "spec: {template: {metadata: LABEL, POD}}", job),
        ("Deployment", "metadata: SKIP, spec: {template: {POD}}", job),
        ("Pod", "metadata: LABEL, POD", "metadata.annotations"),
        ("CronJob", "metadata: SKIP, spec: {jobTemplate: {spec: {template: {POD}}}}", cron_job),
        ("CronJob", "spec: {jobTemplate: {metadata: SKIP, spec: {template: {POD}}}}", cron_job),
        ("Workflow", "metadata: SKIP, spec: {STEPS}", workflow),
        ("WorkflowTemplate", "spec: {workflowMetadata: SKIP, STEPS}", workflow),
        ("Workflow", "spec: {templates: [{dag: {}, metadata: SKIP}, {script: {}}]}", workflow),
        ("CronWorkflow", "spec: {workflowMetadata: SKIP, workflowSpec: {STEPS}}", cron_workflow),
    ] {
        let object = format!("{{kind: {kind}, {fields}}}")
            .replace("LABEL", &skip.replace("annotations", "labels"))
            .replace("SKIP", skip)
            .replace("POD", pod)
            .replace("STEPS", steps);
        let hint = format!("move it to {right_place}\n");
        let run = jobpack(&["preview", "-"], &object);
        assert!(run.text().contains(&hint), "{object}: {run:?}");

        let [with, without] = [object.clone(), object.replace("jobpack.dev/skip", "other")]
            .map(|object| jobpack(&["preview", "-o", "patch", "-"], object));
        assert_eq!(with.text(), without.text());
        assert!(with.stderr.contains(&hint) && !without.stderr.contains(&hint), "{object}");
    }

    let in_both =
        format!("{{kind: Job, metadata: {skip}, spec: {{template: {{metadata: {skip}, {pod}}}}}}}");
    assert!(!jobpack(&["preview", "-"], in_both).text().contains("move it"));
}

#[test]
fn only_a_kind_that_is_known_to_create_no_pods_is_said_to() {
    for (api_version, kind, expected) in [
        ("tekton.dev/v1", "TaskRun", "preview one of them"),
        ("ray.io/v1", "RayJob", "preview one of them"),
        ("jobset.x-k8s.io/v1alpha2", "JobSet", "preview one of them"),
        ("sparkoperator.k8s.io/v1beta2", "SparkApplication", "preview one of them"),
        ("batch.volcano.sh/v1alpha1", "Job", "preview one of them"),
        ("v1", "ReplicationController", "preview one of them"),
        ("v1", "ConfigMap", "it creates no pods"),
        ("rbac.authorization.k8s.io/v1", "Role", "it creates no pods"),
    ] {
        let object = json!({"apiVersion": api_version, "kind": kind});
        let run = jobpack(&["preview", "-"], object.to_string());
        assert!(run.code == Some(1) && run.stderr.contains(expected), "{kind}: {run:?}");
    }
}

#[test]
fn a_folder_may_hold_a_scaled_job_a_running_workflow_and_its_agent() {
    let (scratch, containers) = (Scratch::new(), "containers: [{name: main, image: a}]");
    scratch.write("notes.txt", "not a manifest: [");
    scratch.write("a.yaml", format!(
        "{{apiVersion: keda.sh/v1alpha1, kind: ScaledJob, metadata: {{name: resize}}, spec: {{jobTargetRef: {{template: {{spec: {{{containers}}}}}}}}}}}"
    ));
    scratch.write("b.yml", "{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {name: etl}, spec: {workflowTemplateRef: {name: etl}}, \
        status: {storedWorkflowTemplateSpec: {templates: [{name: extract, container: {image: a}}]}}}");
    scratch.write("c.yaml", format!(
        "{{kind: Pod, metadata: {{name: etl-1-agent, labels: {{workflows.argoproj.io/component: agent}}, \
         ownerReferences: [{{apiVersion: argoproj.io/v1alpha1, kind: Workflow, name: etl}}]}}, spec: {{{containers}}}}}"
    ));
    let run = jobpack(&["preview", scratch.path().to_str().unwrap()], "");
    for expected in ["workload: resize", "workload: etl/extract", "the pod may run for ever"] {
        assert!(run.text().contains(expected), "{expected}: {}", run.stdout);
    }
}
