within;
package PySurr "Components for machines and structures, and the reference models composed from them"
  annotation(version = "0.1.0");
end PySurr;
