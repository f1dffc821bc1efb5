// What a view may use. A view imports this file, and no other file of the shell.

export * from "./actions.js";
export * from "./components.js";
export * from "./dialogs.js";
export * from "./dom.js";
export * from "./notices.js";
export * from "./page.js";
export * from "./picker.js";
export * from "./requests.js";
export * from "./router.js";
export * from "./text.js";
