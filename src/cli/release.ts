import type { Command } from "commander";
import { ErrorCode, Failure, messageOf } from "../core/errors.ts";
import { nearestName, quote } from "../core/text.ts";
import { logLine } from "../host/output.ts";
import type { Judgement } from "../rules/plan.ts";
import { inspect, type Look } from "../sweep/look.ts";
import { objectionOfLink, objectionTo, releaseByHand } from "../operator/release-by-hand.ts";
import type { Session } from "../store/session.ts";
import { describeLease } from "../sweep/report.ts";
import { isHeld } from "../operator/usage.ts";
import { viewOf, type LeaseView } from "./shared/lease-view.ts";
import {
  addExample,
  addNetworkOptions,
  jsonOption,
  mapNetworks,
  markFailed,
  warnUnlessRoot,
  type NetworkOptions,
} from "./shared/options.ts";
import { canonicalAddress, isPrefixOfId } from "./shared/selector.ts";
import { paint, print, printJson } from "./shared/terminal.ts";

interface Target {
  readonly session: Session;
  readonly look: Look;
  readonly judgement: Judgement;
}

/** These fields are a public interface. */
interface Released extends LeaseView {
  readonly network: string;
  readonly obstacle?: string;
}

async function allLeases(session: Session): Promise<Target[]> {
  const look = await inspect(session, { entersAll: true });
  return look.plan.judgements.filter(isHeld).map((judgement) => ({ session, look, judgement }));
}

function select(leases: readonly Target[], text: string): Target[] {
  const address = canonicalAddress(text);
  const idOf = ({ judgement }: Target): string => judgement.lease.containerId;
  const exact = leases.filter((target) =>
    address === undefined ? text !== "" && idOf(target) === text : target.judgement.lease.address === address,
  );
  const matches = exact.length > 0 ? exact : leases.filter((target) => isPrefixOfId(text, idOf(target)));
  if (matches.length === 0) {
    const meant = address === undefined ? nearestName(text, leases.map(idOf)) : undefined;
    const hint = meant === undefined ? "see `host-local-gc list`" : `did you mean ${meant}?`;
    throw new Failure(ErrorCode.unknownContainer, `no lease has the address or container ID ${quote(text)}; ${hint}`);
  }
  if (address === undefined ? new Set(matches.map(idOf)).size === 1 : matches.length === 1) return matches;
  const candidates = matches.map(({ session, judgement }) => `${describeLease(judgement)} in ${session.network.name}`);
  throw new Failure(
    ErrorCode.invalidConfig,
    `${quote(text)} could mean ${candidates.join(" or ")}; give --network or the whole ID`,
  );
}

/** Resolves to what was in the way, if the lease stays. */
async function releaseOne({ look, judgement }: Target, force: boolean): Promise<string | undefined> {
  const objection = objectionTo(look, judgement) ?? (await objectionOfLink(look, judgement));
  if (objection !== undefined && !force) return `${objection}; --force deletes its interface and then frees it`;
  return releaseByHand(look, judgement, objection !== undefined).then(() => undefined, messageOf);
}

async function release(text: string, options: NetworkOptions & { force?: boolean }): Promise<void> {
  warnUnlessRoot();
  const results: Released[] = [];
  for (const target of select((await mapNetworks(options, allLeases)).flat(), text)) {
    const { session, judgement } = target;
    const obstacle = await releaseOne(target, options.force ?? false);
    const subject = `${describeLease(judgement)} in ${session.network.name}`;
    results.push({ network: session.network.name, ...viewOf(session.host, judgement), obstacle });
    if (obstacle !== undefined) {
      logLine(`kept ${subject}: ${obstacle}`);
      markFailed();
    } else if (!options.json) {
      print(paint(`released ${subject}`));
    }
  }
  const having = (isKept: boolean): Released[] => results.filter(({ obstacle }) => (obstacle !== undefined) === isKept);
  if (options.json) printJson({ released: having(false), kept: having(true) });
}

export function addReleaseCommand(program: Command): void {
  const command = program
    .command("release")
    .description("free one address by hand, if nothing uses it")
    .argument("<address|id>", "the address, or the container's ID (its first 6 digits or more)")
    .option(
      "--force",
      "free it even if it is in use, and delete the interface that has it. That pod loses its network",
    );
  addNetworkOptions(command).addOption(jsonOption());
  addExample(command, "release 10.1.42.7", "free this address, if nothing uses it");
  command.action(release);
}
