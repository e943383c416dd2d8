export const CNI_VERSIONS = ["0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"] as const;
export type CniVersion = (typeof CNI_VERSIONS)[number];
export const LATEST_CNI_VERSION: CniVersion = "1.1.0";

export function isAtLeast(version: CniVersion, oldest: CniVersion): boolean {
  return CNI_VERSIONS.indexOf(version) >= CNI_VERSIONS.indexOf(oldest);
}

// The build defines these. They are absent when the source runs unbundled.
declare const BUILD_VERSION: string | undefined;
declare const BUILD_COMMIT: string | undefined;

export const PROGRAM = "host-local-gc";
export const VERSION = typeof BUILD_VERSION === "string" ? BUILD_VERSION : "unbuilt";
export const COMMIT = typeof BUILD_COMMIT === "string" ? BUILD_COMMIT : "unknown";
