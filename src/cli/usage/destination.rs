//! The flags that say where a table goes, and which table it continues.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use crate::cli::config;
use crate::cli::terminal::tell;
use crate::input::diagnostic::Diagnostic;
use crate::input::source::Source;
use crate::runtime::file;
use crate::usage::document::Document;
use crate::usage::io::{config_map, table_file};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The table")]
#[group(id = "destination")]
pub struct Args {
    /// Update this file [default: write to standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Update this ConfigMap, in --namespace
    #[arg(long, value_name = "NAME", conflicts_with = "output", value_parser = config::object_name)]
    configmap: Option<String>,
    /// The table's key in that ConfigMap
    #[arg(long, value_name = "KEY", default_value = "usage.csv", requires = "configmap")]
    configmap_key: String,
    /// The table to go on from [default: the one that is being updated]
    #[arg(long, value_name = "FILE")]
    pub previous: Option<PathBuf>,
    #[command(flatten)]
    cluster: config::ClusterArgs,
}

enum Place {
    Stdout,
    File(PathBuf),
    ConfigMap(Box<config_map::Entry>),
}

pub struct Destination {
    place: Place,
    /// From `--previous`.
    named: Option<Document>,
}

impl Args {
    pub async fn open(self) -> Result<Destination> {
        let Self { output, configmap, configmap_key, previous, cluster } = self;
        let place = match (output.filter(|path| path != Path::new("-")), configmap) {
            (Some(path), _) => {
                file::probe(&path)
                    .with_context(|| format!("cannot write to the folder of {}", path.display()))?;
                Place::File(path)
            }
            (None, Some(name)) => {
                let address = cluster.required("--configmap");
                let entry = config_map::Entry::new(
                    address.client().await?,
                    cluster.namespace,
                    name,
                    configmap_key,
                );
                Place::ConfigMap(Box::new(entry))
            }
            (None, None) => Place::Stdout,
        };
        let named = previous.map(|path| parse(&table_file::read(&path)?)).transpose()?;
        Ok(Destination { place, named })
    }
}

impl Destination {
    /// As it is now, so that an edit made during a long read is not undone.
    pub async fn previous(&mut self) -> Result<Document> {
        match (&mut self.place, &self.named) {
            // The write needs the ConfigMap's version and its other keys.
            (Place::ConfigMap(entry), Some(named)) => entry.read().await.map(|_| named.clone()),
            (_, Some(named)) => Ok(named.clone()),
            (Place::ConfigMap(entry), None) => {
                let bytes = entry.read().await?;
                parse(&table_file::decode(entry.to_string(), bytes)?)
            }
            (Place::File(path), None) if path.exists() && !file::is_stream(path) => {
                parse(&table_file::read(path)?)
            }
            _ => Ok(Document::default()),
        }
    }

    /// Returns the place's name.
    pub async fn write(self, document: &Document) -> Result<String> {
        let text = document.to_csv()?;
        match self.place {
            Place::Stdout => {
                io::stdout().write_all(&text)?;
                Ok("standard output".into())
            }
            Place::File(path) => {
                let name = path.display().to_string();
                file::replace(&path, &text).with_context(|| format!("cannot write {name}"))?;
                Ok(name)
            }
            Place::ConfigMap(mut entry) => entry.write(text).await.map(|()| entry.to_string()),
        }
    }
}

fn parse(source: &Arc<Source>) -> Result<Document> {
    let undecoded = source.text.find(char::REPLACEMENT_CHARACTER).map(|at| {
        let error = Diagnostic::error("this text is not UTF-8, and could not be written back");
        vec![error.at(source.site(at..at)).cure("save the table as UTF-8")]
    });
    undecoded.map_or_else(|| Document::parse(source), Err).map_err(|errors| {
        errors.iter().for_each(tell);
        anyhow!(
            "nothing was written, since that would lose part of {}; mend it, or start anew with \
             `--previous /dev/null`",
            source.name
        )
    })
}
