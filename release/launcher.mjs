#!/usr/bin/env node
// The npm package's command. It runs the binary in the package for this platform, which npm installs beside it.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";

const platformPackage = `skillway-${process.platform}-${process.arch}`;

/** @returns {string} */
function findBinary() {
  try {
    return createRequire(import.meta.url).resolve(`${platformPackage}/skillway${process.platform === "win32" ? ".exe" : ""}`);
  } catch {
    console.error(`error: the package ${platformPackage} is missing. Install Skillway with its optional dependencies, or build it with Cargo.`);
    process.exit(3);
  }
}

const child = spawn(findBinary(), process.argv.slice(2), { stdio: "inherit" });
child.on("error", (error) => {
  console.error(`error: Skillway cannot be started: ${error.message}`);
  process.exit(3);
});

// A terminal sends Ctrl-C to the binary too, where a second one would mean "stop at once". Only a program's is passed on.
process.on("SIGINT", () => process.stdin.isTTY || child.kill("SIGINT"));
process.on("SIGTERM", () => child.kill("SIGTERM"));
process.on("SIGHUP", () => child.kill("SIGHUP"));

child.on("exit", (code, signal) => {
  if (signal === null) process.exit(code);
  process.removeAllListeners(signal);
  process.kill(process.pid, signal);
});
