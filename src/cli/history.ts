import { InvalidArgumentError, type Command } from "commander";
import { readEventLog, type Event } from "../store/events.ts";
import {
  addExample,
  addNetworkOptions,
  jsonOption,
  mapNetworks,
  warnUnlessRoot,
  type NetworkOptions,
} from "./shared/options.ts";
import { selectBy } from "./shared/selector.ts";
import {
  paint,
  print,
  printJson,
  printTable,
  printWrapped,
  shortId,
  type Cell,
  type Colour,
} from "./shared/terminal.ts";

type ShownEvent = Event & { readonly event: Exclude<Event["event"], "unlink"> };

const isShown = (event: Event): event is ShownEvent => event.event !== "unlink";

const EVENT_COLOURS: Record<ShownEvent["event"], Colour> = {
  allocate: "green",
  release: "dim",
  reclaim: "magenta",
  restore: "cyan",
  failure: "red",
};

/** These fields are a public interface. */
interface EventView {
  readonly time: string | null;
  readonly event: ShownEvent["event"];
  readonly address: string | null;
  readonly containerId: string;
  readonly ifname: string;
  readonly pod: string | null;
  readonly reason: string | null;
}

const SECONDS_IN: Record<string, number> = { "": 1, s: 1, m: 60, h: 3600, d: 86_400 };

/** In seconds. */
function parseAge(text: string): number {
  const parts = /^([\d.]+[smhd])+$|^\d+$/i.test(text) ? [...text.toLowerCase().matchAll(/([\d.]+)([smhd]?)/g)] : [];
  const seconds = parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (SECONDS_IN[unit] ?? NaN), 0);
  if (parts.length === 0 || Number.isNaN(seconds)) {
    throw new InvalidArgumentError("Give an age such as 90s, 10m, 1h30m or 2d.");
  }
  return seconds;
}

function viewOf({ time, event, address, containerId = "", ifname = "", pod, reason }: ShownEvent): EventView {
  return {
    time: new Date(time).toJSON(),
    event,
    address: address ?? null,
    containerId,
    ifname,
    pod: pod ?? null,
    reason: reason ?? null,
  };
}

function eventRow({ time, event, address, pod, containerId, reason }: EventView): Cell[] {
  return [
    time?.replace(/\.\d+Z$/, "Z") ?? "-",
    [event, EVENT_COLOURS[event]],
    address ?? "-",
    pod ?? "-",
    shortId(containerId),
    reason ?? "",
  ];
}

async function history(subject: string | undefined, options: NetworkOptions & { since?: number }): Promise<void> {
  warnUnlessRoot();
  const from = Date.now() - (options.since ?? Infinity) * 1000;
  const networks = await mapNetworks(options, ({ network, paths }) => ({
    name: network.name,
    events: selectBy(subject, readEventLog(paths).events.filter(isShown))
      .filter(({ time }) => time >= from)
      .map(viewOf),
  }));
  if (options.json) {
    printJson({ networks });
    return;
  }
  const eventful = networks.filter(({ events }) => events.length > 0);
  eventful.forEach(({ name, events }, index) => {
    print(`${index > 0 ? "\n" : ""}${paint(name, "bold")}`);
    printTable(["TIME", "EVENT", "ADDRESS", "POD", "CONTAINER", "REASON"], events.map(eventRow));
  });
  if (eventful.length > 0 || process.exitCode) return;
  const which = `${subject === undefined ? "" : ` for ${subject}`}${options.since === undefined ? "" : " in that time"}`;
  printWrapped([], `No events${which}. The log holds only recent events, and none of host-local's.`, 0);
}

export function addHistoryCommand(program: Command): void {
  const command = program
    .command("history")
    .description("show who had an address and when, and why it was taken back")
    .argument("[address|pod]", "only this address, pod or container ID. The start of a name is enough")
    .option("--since <age>", "only the events of the last 10m, 2h or 1d, for example", parseAge);
  addNetworkOptions(command).addOption(jsonOption());
  addExample(command, "history 10.1.42.7 --since 2h", "see who had this address in the last two hours");
  command.action(history);
}
