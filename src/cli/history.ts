import type { Command } from "commander";
import { readEventLog, type Event } from "../store/events.ts";
import {
  addExamples,
  addNetworkOptions,
  jsonOption,
  mapNetworks,
  warnUnlessRoot,
  type NetworkOptions,
} from "./shared/options.ts";
import { canonicalAddress, isPrefixOfId } from "./shared/selector.ts";
import { paint, print, printJson, printTable, shortId, type Cell, type Colour } from "./shared/terminal.ts";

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

function concerns(subject: string | undefined): (event: Event) => boolean {
  if (subject === undefined) return () => true;
  const wanted = canonicalAddress(subject);
  return ({ address, pod, containerId = "" }) =>
    wanted === undefined
      ? pod === subject ||
        pod?.endsWith(`/${subject}`) === true ||
        containerId === subject ||
        isPrefixOfId(subject, containerId)
      : address === wanted;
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

async function history(subject: string | undefined, options: NetworkOptions): Promise<void> {
  warnUnlessRoot();
  const networks = await mapNetworks(options, ({ network, paths }) => ({
    name: network.name,
    events: readEventLog(paths).events.filter(isShown).filter(concerns(subject)).map(viewOf),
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
  print(
    paint(
      `No events${subject === undefined ? "" : ` for ${subject}`}. The log holds only recent events, and none of host-local's.`,
    ),
  );
}

export function addHistoryCommand(program: Command): void {
  const command = program
    .command("history")
    .description("show who had an address and when, and why it was taken back")
    .argument("[address|pod]", "an address, a pod's name or namespace/name, or a container's ID");
  addNetworkOptions(command).addOption(jsonOption());
  addExamples(command, [
    ["history 10.1.42.7", "every owner of one address"],
    ["history default/web-0", "every address of one pod"],
  ]);
  command.action(history);
}
