//! `--output`, for the commands that describe a cluster.

use std::fmt;
use std::io::{self, Write};

use serde::Serialize;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Output {
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// For people, with long lists cut short
    Table,
    /// Everything
    Json,
}

impl Output {
    pub fn is_json(self) -> bool {
        self.output == Format::Json
    }

    pub fn print(
        self,
        value: &impl Serialize,
        table: impl FnOnce() -> Result<String, fmt::Error>,
    ) -> anyhow::Result<()> {
        match self.output {
            Format::Json => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?,
            Format::Table => write!(anstream::stdout(), "{}", table()?)?,
        }
        Ok(())
    }
}
