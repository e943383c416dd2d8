export interface Dns {
  nameservers?: string[];
  domain?: string;
  search?: string[];
  options?: string[];
}

export function parseResolvConf(text: string): Dns {
  const lines = text.split("\n").map((line) => line.trim().split(/\s+/));
  const valuesOf = (keyword: string): string[][] =>
    lines.filter((words) => words[0] === keyword && words.length > 1).map((words) => words.slice(1));
  const unlessEmpty = (values: string[]): string[] | undefined => (values.length > 0 ? values : undefined);
  return {
    nameservers: unlessEmpty(valuesOf("nameserver").flatMap((values) => values.slice(0, 1))),
    domain: valuesOf("domain").at(-1)?.[0],
    search: unlessEmpty(valuesOf("search").flat()),
    options: unlessEmpty(valuesOf("options").flat()),
  };
}
