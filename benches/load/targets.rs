//! Figures beside their targets. A miss fails the benchmark, once all is printed.

#[derive(Default)]
pub struct Targets {
    pub missed: Vec<String>,
}

impl Targets {
    pub fn at_least(&mut self, what: &str, figure: f64, target: f64) {
        self.note(what, figure, figure >= target, &format!("{target} or more"));
    }

    pub fn at_most(&mut self, what: &str, figure: f64, target: f64) {
        self.note(what, figure, figure <= target, &format!("{target} or less"));
    }

    fn note(&mut self, what: &str, figure: f64, is_met: bool, target: &str) {
        println!("{:8}{what}: {figure:.3} ({target})", if is_met { "met" } else { "MISSED" });
        if !is_met {
            self.missed.push(what.to_owned());
        }
    }
}
