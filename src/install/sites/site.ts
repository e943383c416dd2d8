// What `install` and `uninstall` need to know of a platform. Each platform's file makes a Site.
import { ErrorCode, Failure } from "../../core/errors.ts";
import type { PlatformName } from "../../host/known-paths.ts";
import type { Edit } from "../changes.ts";
import type { Settings, WantedSettings } from "../settings.ts";

export interface Plan {
  /** In an order in which the node starts pods after each one. Some may change nothing. */
  readonly edits: readonly Edit[];
  /** What is left for the operator to do or to know. */
  readonly steps: readonly string[];
  /** A link that an earlier release made to one of those files. It is removed before the edits. */
  readonly oldLink?: string | undefined;
  /** The settings that the edits take out of the conflists, and that belong in the settings file. */
  readonly carried?: Settings;
  /** Configs that name this plugin, and that only the operator can change. */
  readonly outOfReach?: readonly string[];
}

/** What earlier runs of `install` did. */
export interface Past {
  /** Each conflist's text from before the switch. */
  readonly originals: Readonly<Record<string, string>>;
  /** The keys that `--set` has named. */
  readonly setKeys: readonly string[];
}

export interface Site {
  readonly platform: PlatformName | "conflist" | "host-local";
  /** The executable takes the name host-local. Otherwise the conflists are made to name it. */
  readonly takesName: boolean;
  /** The conflist that the platform writes for the runtime. */
  readonly live?: string;
  /** Whether the runtime takes only the first config of that folder. podman takes each by its name. */
  readonly takesFirstConfig: boolean;
  /** The command that restarts the runtime and keeps its pods. */
  readonly restart?: string | undefined;
  /** The folder from which the runtime takes host-local. */
  pluginFolder(): Promise<string>;
  /** The folders that an upgrade or a rollback of the platform can bring into use. They get the executable too. */
  laterFolders?(inUse: string): string[];
  /** Changes nothing, and throws a refusal where the plugin cannot work. */
  planInstall(settings: WantedSettings, past: Past, pluginFolder: string): Plan;
  planUninstall(past: Past): Plan;
}

export function refusal(reason: string, wayForward: string): Failure {
  return new Failure(ErrorCode.invalidConfig, `${reason}; ${wayForward}`);
}
