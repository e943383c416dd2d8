// Times calls from bash. A Node parent would add its own cost of spawning to every figure, and flatter each ratio.
import assert from "node:assert/strict";
import { shellWord } from "../../src/doctor/finding.ts";

const FOLDER = "/run/bench";

export const median = (values) => values.toSorted((one, other) => one - other)[values.length >> 1];

/**
 * Runs the steps in order, and gives each name's times in ms. A step is `[name, ...calls]`, and its calls run at once.
 * A call is `[program, args, {env, input}]`, as `TestNetwork.invocation` gives it.
 */
export async function timeSteps(node, steps) {
  const inputs = new Map();
  const commandOf = ([program, args = [], { env = {}, input = "" } = {}]) => {
    if (!inputs.has(input)) inputs.set(input, `${FOLDER}/input-${inputs.size}`);
    const variables = Object.entries(env).map(([name, value]) => `${name}=${shellWord(value)}`);
    return `${[...variables, ...[program, ...args].map(shellWord)].join(" ")} <${inputs.get(input)} >>${FOLDER}/output`;
  };
  // A line is parsed whole before it runs, so the parsing is not timed.
  const lines = steps.map(([name, ...calls]) => {
    const commands = calls.map(commandOf);
    const atOnce = `pids=; ${commands.map((command) => `${command} & pids+=" $!"; `).join("")}for pid in $pids; do wait $pid; done`;
    return `began=$EPOCHREALTIME; ${commands.length > 1 ? atOnce : commands[0]}; echo ${name} $began $EPOCHREALTIME`;
  });
  inputs.forEach((file, input) => node.write(file, input));
  node.write(`${FOLDER}/output`, "");
  node.write(`${FOLDER}/steps`, lines.join("\n"));
  const { status, stdout, stderr } = await node.run("bash", ["-e", `${FOLDER}/steps`], { timeout: 600_000 });
  assert.equal(status, 0, node.read(`${FOLDER}/output`).slice(-1000) + stderr);

  const times = {};
  for (const line of stdout.trim().split("\n")) {
    const [name, began, ended] = line.split(" ");
    (times[name] ??= []).push((ended - began) * 1000);
  }
  return times;
}

/** Runs `stepsOf(round)` round after round, and gives each name's median. The first round only warms up. */
export async function timeRounds(node, rounds, stepsOf) {
  const times = await timeSteps(node, Array.from({ length: rounds + 1 }, (_, round) => stepsOf(round)).flat());
  return Object.fromEntries(Object.entries(times).map(([name, values]) => [name, median(values.slice(1))]));
}

/** The same for tasks that take their own measurement. */
export async function interleave(rounds, tasks) {
  const samples = Object.fromEntries(Object.keys(tasks).map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const [name, task] of Object.entries(tasks)) samples[name].push(await task());
  }
  return Object.fromEntries(Object.entries(samples).map(([name, values]) => [name, median(values.slice(1))]));
}
