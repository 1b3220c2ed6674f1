// Runs Weka's J48 and M5P for foreign.py: one command a line, and one line in answer.

import java.io.FileReader;
import java.util.Scanner;
import weka.classifiers.Classifier;
import weka.classifiers.trees.J48;
import weka.classifiers.trees.M5P;
import weka.core.AdditionalMeasureProducer;
import weka.core.Instances;
import weka.core.Version;

public class Weka {
    public static void main(String[] arguments) throws Exception {
        Instances train = null, test = null;
        Classifier model = null;
        System.out.println(Version.VERSION);
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
            String[] words = input.nextLine().split(" ", 2);
            StringBuilder answer = new StringBuilder();
            switch (words[0]) {
                case "train" -> train = read(words[1]);
                case "test" -> test = read(words[1]);
                case "fit" -> {
                    model = words[1].equals("C45") ? new J48() : new M5P();
                    model.buildClassifier(train);
                }
                case "leaves" -> answer.append(((AdditionalMeasureProducer) model).getMeasure("measureNumRules"));
                case "predict" -> {
                    for (int row = 0; row < test.numInstances(); row++) {
                        answer.append(model.classifyInstance(test.instance(row))).append(' ');
                    }
                }
                default -> throw new IllegalArgumentException(words[0]);
            }
            System.out.println(answer);
        }
    }

    static Instances read(String path) throws Exception {
        try (FileReader file = new FileReader(path)) {
            Instances rows = new Instances(file);
            rows.setClassIndex(rows.numAttributes() - 1);
            return rows;
        }
    }
}
