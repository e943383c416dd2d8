// Running iproute2's `ip`. From 4.15 on it prints links and addresses as JSON; all else is read as text.
import type * as z from "zod/mini";
import { exitStatusOf, ToolFailure } from "../../core/errors.ts";
import { parseJson, unicodeEscape } from "../../core/text.ts";
import { passOver, requireTool } from "../find-tool.ts";
import { runTool, type RunOptions } from "../tools.ts";

export interface IpOptions extends RunOptions {
  /** Without it, `ip` runs on the node. */
  readonly netnsPath?: string | undefined;
}

/** BusyBox's nsenter may know only the short options. */
export const runInNetns = (netnsPath: string, command: readonly string[], options: RunOptions): Promise<string> =>
  runTool("nsenter", [`-n${netnsPath}`, "--", ...command], options);

/** `ip` exits with 255 for an option or a word that it does not know, and with 1 or 2 when the kernel refuses. */
export const isUsageError = (error: unknown): boolean => exitStatusOf(error) === 255;

export async function ip(args: readonly string[], options: IpOptions = {}): Promise<string> {
  const { netnsPath } = options;
  const program = requireTool("ip");
  try {
    return await (netnsPath === undefined
      ? runTool("ip", args, options)
      : runInNetns(netnsPath, [program, ...args], options));
  } catch (error) {
    // A platform's own copy can be older than the node's.
    if (args[0] === "-j" && isUsageError(error) && passOver("ip", program)) return ip(args, options);
    throw error;
  }
}

/** Stops at the first command that fails. */
export const ipBatch = (commands: readonly string[], options?: RunOptions): Promise<string> =>
  ip(["-batch", "-"], { ...options, input: commands.map((command) => `${command}\n`).join("") });

/** Any user can name a link. `ip` leaves most control characters in a name as they are, and older ones write `\'`. */
const toValidJson = (text: string): string =>
  // eslint-disable-next-line no-control-regex -- control characters are the subject
  text.replace(/\\.|[\u0000-\u0008\u000b\u000e-\u001f]/g, (found) =>
    found === "\\'" ? "'" : found.length === 1 ? unicodeEscape(found) : found,
  );

export async function ipJson<Schema extends z.ZodMiniType>(
  schema: Schema,
  args: readonly string[],
  options?: IpOptions,
): Promise<z.output<Schema>> {
  // With nothing to list, some subcommands print nothing at all.
  const text = (await ip(["-j", ...args], options)).trim() || "[]";
  const parsed = schema.safeParse(parseJson(text) ?? parseJson(toValidJson(text)));
  if (!parsed.success) throw new ToolFailure(`cannot read the output of ip -j ${args.join(" ")}`);
  return parsed.data;
}
