// Runs a program of the node's CNI folder, with the node's libraries, as its runtime would.
import { runChild, type ChildOptions } from "../host/child.ts";
import { requireTool } from "../host/find-tool.ts";

export interface PluginCall extends ChildOptions {
  readonly args?: readonly string[];
  /** Without it, the program runs on the node's network. */
  readonly netnsPath?: string;
}

export interface PluginReply {
  readonly stdout: string;
  readonly stderr: string;
  /** How it ended, unless that was with success. */
  readonly problem: string | undefined;
  readonly wasKilled: boolean;
}

export async function callPlugin(root: string, file: string, call: PluginCall): Promise<PluginReply> {
  const { args = [], netnsPath } = call;
  const entering = [root === "/" ? [] : [`-r${root}`, `-w${root}`], netnsPath ? `-n${netnsPath}` : []].flat();
  const { stdout, stderr, ending, problem } = await (entering.length === 0
    ? runChild(file, args, call)
    : runChild(requireTool("nsenter"), [...entering, "--", file, ...args], call));
  return {
    stdout,
    stderr,
    problem: problem && `it ${problem}`,
    wasKilled: ending === "killed" || ending === "timed out",
  };
}
