// biome-ignore-all lint/suspicious/noExplicitAny: the host publishes no types for this version

type Context = any;
type Agent = any;
type Hook = (payload: any, next: () => any) => Promise<any>;
type StreamHook = (request: any, next: () => AsyncIterable<any>) => AsyncGenerator<any>;
type Translate = (key: string, values?: Record<string, unknown>) => string;

interface Window {
  __ModuleLoader__: { load(plugin: object): void };
}

declare module "@deepseek-ai/*";
