// One scrape. It shares its facts with doctor's checks, so each lease is judged once.
import type { Network } from "../../core/config.ts";
import { messageOf } from "../../core/errors.ts";
import { COMMIT, VERSION } from "../../core/versions.ts";
import { openFacts, type Facts } from "../../doctor/facts/facts.ts";
import type { Inspection } from "../../doctor/facts/inspection.ts";
import { bestEffort } from "../../host/files.ts";
import { logLine } from "../../host/output.ts";
import { findNetworks, type NetworkFilter } from "../../operator/networks.ts";
import { isStoreWritable } from "../../operator/store-health.ts";
import { storePaths } from "../../store/paths.ts";
import { markFailed } from "../shared/options.ts";
import type { Labels, Sample } from "./exposition.ts";
import type { FindingSampler } from "./finding-samples.ts";
import { isPluginInUse } from "./in-use.ts";
import { counterSamples, leaseSamples } from "./network-samples.ts";

function reportFailure(message: string): void {
  logLine(message);
  markFailed();
}

/** What cannot be read is reported and left out, and the other metrics stand. */
function orReport(subject: string, read: () => Sample[]): Sample[] | undefined {
  try {
    return read();
  } catch (error) {
    reportFailure(`${subject}: ${messageOf(error)}`);
    return undefined;
  }
}

function sampleNetwork(root: string, network: Network, inspection: Inspection | undefined): Sample[] {
  const subject = `network ${network.name}`;
  const parts = [
    inspection && leaseSamples(inspection),
    orReport(subject, () => counterSamples(storePaths(root, network))),
    orReport(subject, () => [["store_writable", {}, Number(isStoreWritable(root, network))]]),
  ];
  return [...parts.flatMap((part) => part ?? []), ["store_readable", {}, Number(!parts.includes(undefined))]];
}

async function sampleNetworks({ root, given, inspections }: Facts): Promise<Sample[]> {
  const { values, errors } = await inspections();
  for (const error of errors) reportFailure(messageOf(error));
  const inspected = values.map(({ session }) => session.network);
  // An error does not say which network it is of, and that one needs its `store_readable` most.
  const networks =
    errors.length === 0 ? inspected : (bestEffort(() => findNetworks(given, () => undefined)) ?? inspected);
  return networks.flatMap((network) => {
    const { name, dataDir } = network;
    const inspection = values.find(
      ({ session }) => session.network.name === name && session.network.dataDir === dataDir,
    );
    const hasNamesake = networks.some((other) => other !== network && other.name === name);
    const identity: Labels = hasNamesake ? { network: name, data_dir: dataDir } : { network: name };
    return sampleNetwork(root, network, inspection).map(([metric, labels, value]): Sample => [
      metric,
      { ...identity, ...labels },
      value,
    ]);
  });
}

export async function collectSamples(filter: NetworkFilter, sampleFindings: FindingSampler): Promise<Sample[]> {
  const facts = await openFacts(filter, logLine);
  return [
    ["build_info", { version: VERSION, commit: COMMIT }, 1],
    ...(orReport("the runtime's config", () => [["in_use", {}, Number(isPluginInUse(facts))]]) ?? []),
    ...(await sampleNetworks(facts)),
    ...(await sampleFindings(facts)),
  ];
}
