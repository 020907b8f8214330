mod fault_injection;
mod fixtures;
mod manual;
mod model;
mod scenarios;
mod simulation;
