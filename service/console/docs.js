// The API's page: Swagger UI, with the console's key and a search of every route's text.
import { $ } from "./dom.js";
import { asHeader, storeKey, storedKey } from "./key.js";

function matching(tags, phrase) {
  const words = phrase.toLowerCase().split(/\s+/);
  function matches(route) {
    const about = ["summary", "description"].map((part) => route.getIn(["operation", part]));
    const text = [route.get("path"), ...about].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  }
  return tags.map((tag) => tag.update("operations", (routes) => routes.filter(matches))).filter((tag) => tag.get("operations").size);
}

const wrapActions = {
  authorize: (original) => (given) => {
    storeKey(given.key.value ?? "");
    return original(given);
  },
  logout: (original) => (names) => {
    storeKey("");
    return original(names);
  },
};

function requestInterceptor(request) {
  if (request.headers.Authorization) request.headers.Authorization = asHeader(request.headers.Authorization);
  return request;
}

const ui = window.SwaggerUIBundle({
  url: "openapi.json",
  domNode: $("routes"),
  plugins: [() => ({ fn: { opsFilter: matching }, statePlugins: { auth: { wrapActions } } })],
  requestInterceptor,
  onComplete: () => storedKey() && ui.preauthorizeApiKey("key", storedKey()),
  deepLinking: true,
  tryItOutEnabled: true,
  defaultModelsExpandDepth: -1,
  validatorUrl: null, // Or it would send the page's address to swagger.io.
});
$("search").oninput = () => ui.layoutActions.updateFilter($("search").value.trim());
