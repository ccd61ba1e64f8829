//! Figures beside their bounds. One beyond its bound fails the benchmark, once all is printed.

#[derive(Default)]
pub struct Targets {
    pub missed: Vec<String>,
}

impl Targets {
    pub fn at_least(&mut self, what: &str, figure: f64, bound: f64) {
        self.note(what, figure, figure >= bound, &format!("{bound} or more"));
    }

    pub fn at_most(&mut self, what: &str, figure: f64, bound: f64) {
        self.note(what, figure, figure <= bound, &format!("{bound} or less"));
    }

    fn note(&mut self, what: &str, figure: f64, is_met: bool, bound: &str) {
        println!("{:8}{what}: {figure:.3} ({bound})", if is_met { "ok" } else { "FAILED" });
        if !is_met {
            self.missed.push(what.to_owned());
        }
    }
}
