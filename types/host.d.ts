// biome-ignore-all lint/suspicious/noExplicitAny: the host publishes no types for this version

type Context = any;
type Agent = any;
type Hook = (payload: any, next: () => any) => Promise<any>;
type StreamHook = (request: any, next: () => AsyncIterable<any>) => AsyncGenerator<any>;

declare module "@deepseek-ai/*";
