//! An MCP server for a little arithmetic, on standard input and output.

use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde::Deserialize;

/// The last Fibonacci number that fits 128 bits.
const MAX_FIBONACCI: u32 = 186;
/// The last integer that every JSON client sends exactly. Trial division to its root is quick.
const MAX_CANDIDATE: u64 = (1 << 53) - 1;

#[derive(Deserialize, JsonSchema)]
struct Pair {
    a: f64,
    b: f64,
}

#[derive(Deserialize, JsonSchema)]
struct Position {
    /// The position, from 0 to 186.
    #[schemars(range(max = MAX_FIBONACCI))]
    n: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Candidate {
    #[schemars(range(max = MAX_CANDIDATE))]
    number: u64,
}

struct Math;

#[tool_router]
impl Math {
    #[tool(description = "Adds two numbers.", annotations(read_only_hint = true, open_world_hint = false))]
    fn add(&self, Parameters(Pair { a, b }): Parameters<Pair>) -> Result<String, String> {
        finite(a + b)
    }

    #[tool(description = "Multiplies two numbers.", annotations(read_only_hint = true, open_world_hint = false))]
    fn multiply(&self, Parameters(Pair { a, b }): Parameters<Pair>) -> Result<String, String> {
        finite(a * b)
    }

    #[tool(
        description = "Gives the nth Fibonacci number.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    fn fibonacci(&self, Parameters(Position { n }): Parameters<Position>) -> Result<String, String> {
        // Starting from F(-1) = 1 computes nothing beyond F(n).
        let pair = (0..n).try_fold((1_u128, 0_u128), |(before, last), _| Some((last, before.checked_add(last)?)));
        pair.map(|(_, number)| number.to_string()).ok_or_else(|| format!("n is {n}, and the limit is {MAX_FIBONACCI}."))
    }

    #[tool(
        description = "Says whether a whole number is prime.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    fn is_prime(&self, Parameters(Candidate { number }): Parameters<Candidate>) -> Result<String, String> {
        if number > MAX_CANDIDATE {
            return Err(format!("The number is {number}, and the limit is {MAX_CANDIDATE}."));
        }
        let mut divisors = std::iter::once(2).chain((3..).step_by(2)).take_while(|divisor| divisor * divisor <= number);
        Ok(match divisors.find(|divisor| number.is_multiple_of(*divisor)) {
            _ if number < 2 => format!("{number} is not prime."),
            Some(factor) => format!("{number} is not prime: it is {factor} × {}.", number / factor),
            None => format!("{number} is prime."),
        })
    }
}

#[tool_handler(name = "math")]
impl ServerHandler for Math {}

fn finite(number: f64) -> Result<String, String> {
    if number.is_finite() { Ok(number.to_string()) } else { Err("The result is too large to hold.".to_owned()) }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    Math.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
