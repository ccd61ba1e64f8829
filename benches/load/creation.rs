//! How long the real API server takes to create a pod, by who mutates it.

use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::statistics::quantile;
use crate::support::cluster::{Cluster, WEBHOOKS};
use crate::support::turn::Turn;
use crate::support::webhook::Webhook;
use crate::support::{in_repository, wait_for, yaml_documents};
use crate::targets::Targets;
use crate::{mutations, workload};

const PODS: usize = 3000;
const WARM_UP: usize = 100;
const NAMESPACE: &str = "data";
/// A pod's `contender` label says who mutates it.
const CONTENDERS: [&str; 3] = ["nobody", "MutatingAdmissionPolicy", "jobpack"];

/// The shipped entry for pods, for one contender's alone.
fn register(cluster: &Cluster, contender: &str, url: &str, trusted_pem: &str) -> Result<()> {
    let mut entry = yaml_documents(&in_repository("deploy/webhook.yaml"))[0]["webhooks"][0].clone();
    entry["clientConfig"] = json!({"url": url, "caBundle": BASE64_STANDARD.encode(trusted_pem)});
    entry["objectSelector"] = json!({"matchLabels": {"contender": contender}});
    let registration = json!({"metadata": {"generateName": "contender-"}, "webhooks": [entry]});
    cluster.api.create(WEBHOOKS, &registration).map(drop).map_err(|error| anyhow!(error))
}

fn pod_for(contender: &str, nth: usize) -> Result<Value> {
    let mut pod =
        serde_json::from_slice::<Value>(&workload::review()?)?["request"]["object"].take();
    let fields = json!({
        "metadata": {"name": format!("etl-6rh78-extract-{nth}"), "labels": {"contender": contender}, "managedFields": null},
        // The scheduler's attempts would only be noise.
        "spec": {"schedulerName": "absent"},
    });
    json_patch::merge(&mut pod, &fields);
    Ok(pod)
}

fn is_right(contender: &str, sent: &Value, created: &Value) -> bool {
    let expected =
        if contender == CONTENDERS[0] { sent.clone() } else { mutations::expected(sent) };
    mutations::essence(created) == mutations::essence(&expected)
}

pub fn run(peers: &[Endpoint], targets: &mut Targets) -> Result<()> {
    let cluster = Cluster::start_with(
        Turn::heavy(),
        &[
            ("feature-gates", "MutatingAdmissionPolicy=true"),
            ("runtime-config", "admissionregistration.k8s.io/v1beta1=true"),
        ],
    );
    cluster.add_namespaces(&[NAMESPACE]);
    cluster.kubectl(&["create", "-f", "-"], include_str!("policies/admission-policy.yaml")).text();
    let policies = cluster.scratch.write("policies.yaml", mutations::POLICIES);
    let table = cluster.scratch.write("usage.csv", workload::table(100)?);
    let jobpack = Webhook::start(&[
        "--policies",
        &policies,
        "--usage",
        &table,
        "--kubeconfig",
        &cluster.kubeconfig,
    ]);
    register(&cluster, "jobpack", &jobpack.url, &jobpack.ca_pem)?;
    for peer in peers {
        register(&cluster, &peer.name, peer.url.as_str(), &peer.trusted_pem)?;
    }
    let contenders: Vec<_> =
        CONTENDERS.into_iter().chain(peers.iter().map(|peer| &*peer.name)).collect();
    for contender in &contenders {
        let pod = pod_for(contender, 0)?;
        wait_for(&format!("{contender} to make the agreed mutations"), || {
            cluster
                .api
                .dry_run_pod(NAMESPACE, &pod)
                .ok()
                .filter(|created| is_right(contender, &pod, created))
        });
    }

    let mut times = vec![Vec::new(); contenders.len()];
    let (mut order, mut random) =
        (Vec::from_iter(0..contenders.len()), fastrand::Rng::with_seed(1));
    for round in 0..WARM_UP + PODS {
        // Nobody is always the one who comes after the heaviest.
        random.shuffle(&mut order);
        for &index in &order {
            let pod = pod_for(contenders[index], round * contenders.len() + index)?;
            let started = Instant::now();
            let created =
                cluster.api.create_pod(NAMESPACE, &pod).map_err(|error| anyhow!(error))?;
            times[index].extend((round >= WARM_UP).then(|| started.elapsed().as_secs_f64() * 1e3));
            ensure!(
                is_right(contenders[index], &pod, &created),
                "{} made {created}",
                contenders[index]
            );
        }
    }

    let summarise = |times: &Vec<f64>| [0.5, 0.99].map(|share| quantile(times.clone(), share));
    let figures: Vec<_> = times.iter().map(summarise).collect();
    println!(
        "{PODS} pods each, one at a time\n{:24}{:>12}{:>12}",
        "mutated by", "median ms", "p99 ms"
    );
    for (contender, [median, p99]) in contenders.iter().zip(&figures) {
        println!("{contender:24}{median:12.2}{p99:12.2}");
    }
    for (index, what) in ["median", "p99"].into_iter().enumerate() {
        targets.at_most(
            &format!("{what} against {}", CONTENDERS[1]),
            figures[2][index] / figures[1][index],
            1.0,
        );
    }
    Ok(())
}
