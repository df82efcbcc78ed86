// The browser half's entry. The host loads one plain script; the rest are modules, served by our routes.

window.__ModuleLoader__.load({
  id: "dsh-backscroll",
  factory: (/** @type {(name: string) => any} */ require) => ({
    inject: ["slots", "locale"],
    async apply(/** @type {Context} */ ctx) {
      const load = (/** @type {string} */ file) =>
        import(new URL(`api/backscroll/page/${file}`, document.baseURI).href);
      (await load("host.js")).provide(require);
      (await load("main.js")).apply(ctx);
    },
  }),
});
