const GROUPED = new Intl.NumberFormat("en");

export const grouped = (number) => GROUPED.format(number);
export const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
export const celsius = (value) => (value === null ? "" : `${value.toFixed(1)} °C`);
export const kelvin = (value) => (value === null ? "" : `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(1)} K`);
export const metres = (value) => (value >= 1000 ? `${(value / 1000).toFixed(1)} km` : `${Math.round(value)} m`);

export const coordinates = ({ latitude, longitude }) =>
  latitude === null ? "" : `${latitude.toFixed(6)}, ${longitude.toFixed(6)}`;
