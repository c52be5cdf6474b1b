import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;

/**
 * Posts a file with the defaults of Java's own client, which offers HTTP/2 with its first request.
 * The arguments are a URL, the file, and the seconds to go on for. Each answer is one line.
 */
public class Post {
    public static void main(String[] arguments) throws Exception {
        var body = HttpRequest.BodyPublishers.ofFile(Path.of(arguments[1]));
        var request = HttpRequest.newBuilder(URI.create(arguments[0])).POST(body).build();
        var client = HttpClient.newHttpClient();
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[2]) * 1e9);
        do {
            var response = client.send(request, HttpResponse.BodyHandlers.ofString());
            System.out.println(response.statusCode() + " " + response.body());
            Thread.sleep(20);
        } while (System.nanoTime() < end);
    }
}
