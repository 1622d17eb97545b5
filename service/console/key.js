// The API key, which the console and the API's page share for as long as the tab lasts.
export const storedKey = () => sessionStorage.getItem("key") ?? "";
export const storeKey = (key) => sessionStorage.setItem("key", key.trim());

// A header holds bytes, a character for each.
export const asHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text));
