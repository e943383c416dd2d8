import fs from "node:fs";
import { Option, type Command } from "commander";
import { ErrorCode, Failure, messageOf } from "../core/errors.ts";
import { openFacts } from "../doctor/facts/facts.ts";
import { bestEffort } from "../host/files.ts";
import { writeStdout } from "../host/output.ts";
import { collectSamples } from "./metrics/collect.ts";
import { formatExposition } from "./metrics/exposition.ts";
import { findingSamples, timeLimitedFindingSampler } from "./metrics/finding-samples.ts";
import { readinessProblems } from "./metrics/readiness.ts";
import { parseListenAddress, serveMetrics, type ListenAddress } from "./metrics/server.ts";
import { addExample, addNetworkOptions, exitOnSignals, warnUnlessRoot, type NetworkOptions } from "./shared/options.ts";

interface MetricsOptions extends NetworkOptions {
  readonly textfile?: string;
  readonly listen?: ListenAddress;
}

/** node-exporter reads only *.prom, so it never sees the draft. */
function writeTextfile(file: string, text: string): void {
  const draft = `${file}.${process.pid}.draft`;
  try {
    // By descriptor, because the folder is often node-exporter's, whose user could put a link in the draft's place.
    const descriptor = fs.openSync(draft, "wx", 0o644);
    try {
      fs.writeFileSync(descriptor, text);
      fs.fchmodSync(descriptor, 0o644);
    } finally {
      fs.closeSync(descriptor);
    }
    fs.renameSync(draft, file);
  } catch (error) {
    bestEffort(() => fs.unlinkSync(draft));
    throw new Failure(ErrorCode.io, `cannot write ${file}: ${messageOf(error)}`);
  }
}

async function metrics(options: MetricsOptions): Promise<void> {
  warnUnlessRoot();
  const sampleFindings = options.listen ? timeLimitedFindingSampler() : findingSamples;
  const collect = async (): Promise<string> => formatExposition(await collectSamples(options, sampleFindings));
  if (options.listen) {
    exitOnSignals();
    await serveMetrics(options.listen, collect, async () =>
      readinessProblems(await openFacts(options, () => undefined)),
    );
  } else if (options.textfile === undefined) {
    writeStdout(await collect());
  } else {
    writeTextfile(options.textfile, await collect());
  }
}

export function addMetricsCommand(program: Command): void {
  const listen = new Option("--listen <[host]:port>", "serve /metrics, /healthz and /readyz until stopped");
  const command = program
    .command("metrics")
    .description("print, write or serve Prometheus metrics")
    .option("--textfile <file>", "write them to this file atomically, for node-exporter")
    .addOption(listen.argParser(parseListenAddress).conflicts("textfile"));
  addNetworkOptions(command);
  addExample(command, "metrics --listen 127.0.0.1:9773", "serve the metrics to a Prometheus on this node");
  command.action(metrics);
}
