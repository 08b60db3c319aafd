within PySurr;
package Reference "The models that `pysurr build NAME` exports"
end Reference;
