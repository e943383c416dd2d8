// Runs every check. One that cannot finish says so, and the others go on.
import { Failure, messageOf, ToolFailure } from "../core/errors.ts";
import { isOutsideNodeNetns } from "../host/proc/place.ts";
import { checkBridgeAddress } from "./checks/bridge-address.ts";
import { checkCapacity } from "./checks/capacity.ts";
import { checkCidrOverlap } from "./checks/cidr-overlap.ts";
import { checkDuplicates } from "./checks/duplicates.ts";
import type { Facts } from "./facts/facts.ts";
import { AS_ROOT, fail, isDenied, REPAIR_TOOL, skipped, toolFailed, type Finding } from "./finding.ts";
import { checkFlannelIface } from "./checks/flannel-iface.ts";
import { checkInstall } from "./checks/install.ts";
import { checkLeaks } from "./checks/leaks.ts";
import { checkNodeAddress } from "./checks/node-address.ts";
import { checkRanges } from "./checks/ranges.ts";
import { checkRuntime } from "./checks/runtime.ts";
import { checkStore } from "./checks/store.ts";
import { checkTry } from "./checks/try.ts";
import { checkWiring } from "./checks/wiring.ts";
import { checkPodCidr } from "./checks/pod-cidr.ts";
import { checkVipConflict } from "./checks/vip-conflict.ts";

interface Check {
  /** A public interface. */
  readonly name: string;
  readonly run: (facts: Facts) => Promise<Finding[]>;
  readonly readsInterfaces?: true;
}

const TRIAL: Check = { name: "try", run: checkTry };

/** A fault that one check finds can cause those of the later ones, so the first failure is the likeliest cause. */
export const CHECKS: readonly Check[] = [
  { name: "store", run: checkStore },
  { name: "node-address", run: checkNodeAddress, readsInterfaces: true },
  { name: "runtime", run: checkRuntime },
  { name: "flannel-iface", run: checkFlannelIface, readsInterfaces: true },
  { name: "install", run: checkInstall },
  { name: "pod-cidr", run: checkPodCidr },
  { name: "ranges", run: checkRanges },
  { name: "wiring", run: checkWiring, readsInterfaces: true },
  { name: "bridge-address", run: checkBridgeAddress, readsInterfaces: true },
  { name: "capacity", run: checkCapacity },
  { name: "duplicates", run: checkDuplicates },
  { name: "cidr-overlap", run: checkCidrOverlap, readsInterfaces: true },
  { name: "vip-conflict", run: checkVipConflict, readsInterfaces: true },
  { name: "leaks", run: checkLeaks },
  TRIAL,
];

export type CheckedFinding = { readonly check: string } & Finding;

function unfinished(error: unknown): Finding {
  const message = `the check could not finish: ${messageOf(error)}`;
  if (isDenied(error)) return skipped(message, AS_ROOT);
  if (error instanceof ToolFailure) return toolFailed(message);
  // A Failure is evidence that could not be had. Anything else must not pass quietly.
  return (error instanceof Failure ? skipped : fail)(message, "Repair what it names, and run doctor again.");
}

async function runCheck({ run, readsInterfaces }: Check, facts: Facts): Promise<Finding[]> {
  const findings = await run(facts).catch((error: unknown) => [unfinished(error)]);
  if (!readsInterfaces || findings.every(({ status }) => status === "skipped") || !isOutsideNodeNetns()) {
    return findings;
  }
  const message = "this is not the network namespace of PID 1, so the interfaces compared may not be the node's";
  return [...findings, skipped(message, AS_ROOT)];
}

export async function runChecks(facts: Facts): Promise<CheckedFinding[]> {
  const findings = new Map<string, CheckedFinding>();
  // The trial's ADD can free leaked addresses, so the other checks look at the node after it.
  const tried = await runCheck(TRIAL, facts);
  for (const check of CHECKS) {
    const raised = new Set(
      [...findings.values()]
        .filter(({ status }) => status === "fail" || status === "warn")
        .map(({ message }) => message),
    );
    for (const finding of check === TRIAL ? tried : await runCheck(check, facts)) {
      // Several checks read the same file, and one warning of its fault is enough. Each that a tool stopped says so.
      const status =
        finding.status === "warn" && raised.has(finding.message) && finding.fix !== REPAIR_TOOL
          ? "skipped"
          : finding.status;
      findings.set(`${check.name} ${finding.message}`, { check: check.name, ...finding, status });
    }
  }
  return [...findings.values()];
}
